"""NumPy's types as the records that kernels read and write."""

import math
from typing import Any

from ._dtype import name_of
from ._errors import InvalidArgumentError, UnsupportedError
from ._frameworks import is_instance

# A field's name, element type, offset, and length if it is an array.
Field = tuple[str, str, int, int]


def record_dtype(dtype: Any) -> Any:
    """A NumPy dtype. A list or a string of fields is laid out as C lays out a struct."""
    import numpy

    try:
        described = numpy.dtype(dtype, align=True)
    except (TypeError, ValueError) as error:
        raise UnsupportedError(f"{dtype!r} is not a dtype") from error
    if described.hasobject or described.itemsize == 0:
        raise UnsupportedError(f"a kernel cannot hold a record of {described}")
    return described


def native_dtype(dtype: Any) -> Any:
    described = record_dtype(dtype)
    if not described.base.isnative:
        raise UnsupportedError(f"a kernel cannot use {described}, whose bytes are swapped")
    return described


def layout(dtype: Any) -> tuple[int, int, list[Field]]:
    """The size, the alignment and the fields. Those of a nested record are named "outer.inner"."""
    described = record_dtype(dtype)
    fields = _fields(described, "", 0)
    return described.itemsize, described.alignment, [] if described.subdtype else fields


def _fields(dtype: Any, name: str, offset: int) -> list[Field]:
    item, shape = dtype.subdtype or (dtype, ())
    if item.names is None and item.kind in "SV" and item.type.__module__ == "numpy":
        return [(name, "uint8", offset, dtype.itemsize)] if name else []
    if item.names is None:
        return [(name, name_of(item), offset, math.prod(shape) if shape else 0)] if dtype.itemsize else []
    if shape:
        count = math.prod(shape)
        return [field for i in range(count) for field in _fields(item, f"{name}[{i}]", offset + i * item.itemsize)]
    prefix = f"{name}." if name else ""
    members = ((key, *item.fields[key][:2]) for key in item.names)
    return [field for key, member, at in members for field in _fields(member, prefix + key, offset + at)]


def bytes_of(records: Any) -> Any:
    if not is_instance(records, "numpy", "ndarray") or records.ndim != 1:
        raise InvalidArgumentError("records must be a NumPy array of one axis")
    import numpy

    record_dtype(records.dtype)
    return numpy.ascontiguousarray(records).view(numpy.uint8)


def records_in(memory: Any, dtype: Any) -> Any:
    """A contiguous host tensor as an array of records, without a copy."""
    import numpy

    return numpy.frombuffer(numpy.asarray(memory).reshape(-1).view(numpy.uint8), dtype)
