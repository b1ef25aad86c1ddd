"""Element types, which go by their names."""

import importlib
import re
from typing import Any

from ._errors import ExportError, UnsupportedError
from ._frameworks import is_instance

_PADDED = "_padded"
_NARROWER_THAN_A_BYTE = re.compile(r"u?int[124]|float[46]_\w+")
_USER_DEFINED = 2  # numpy.dtype.isbuiltin for the types of ml_dtypes
_ADVICE = {
    "O": "object arrays, ragged ones included, hold pointers into the interpreter: use pyarrow.array",
    "V": "move each field of a structured array by itself, or view its bytes as uint8",
    **dict.fromkeys("SUT", "a tensor cannot hold strings: use pyarrow.array"),
    **dict.fromkeys("Mm", "a tensor cannot hold datetimes or timedeltas: use pyarrow.array, or view them as int64"),
}


class DType(str):
    """The name of an element type, such as "float32". It also equals the NumPy and PyTorch types of that name."""

    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return str.__eq__(self, other)
        if not (
            isinstance(other, type) or is_instance(other, "numpy", "dtype") or is_instance(other, "torch", "dtype")
        ):
            return NotImplemented
        try:
            return str.__eq__(self, name_of(other))
        except UnsupportedError:
            return False

    def __ne__(self, other: object) -> bool:
        return not self == other


def name_of(dtype: Any) -> str:
    """Our name for a type, given as that name or as anything that NumPy or PyTorch calls a dtype."""
    if isinstance(dtype, str) and re.fullmatch(r"[a-z]{3,}\d\w*|bool", dtype):
        return dtype
    if is_instance(dtype, "torch", "dtype"):
        return str(dtype).removeprefix("torch.")

    import numpy

    try:
        described = numpy.dtype(dtype)
    except (TypeError, ValueError) as error:
        raise UnsupportedError(f"{dtype!r} is not a dtype") from error
    name: str = described.name
    if described.isbuiltin == _USER_DEFINED or described.type.__module__ == "ml_dtypes":
        name = str(described.type.__name__)
        return name + _PADDED if _NARROWER_THAN_A_BYTE.fullmatch(name) else name
    if described.kind not in "biufc" or described.char in "gG":
        advice = _ADVICE.get(described.kind, "no device has such a type")
        raise UnsupportedError(f"unsupported dtype {described}: {advice}")
    if not described.isnative:
        raise UnsupportedError(f"unsupported dtype {described}: a tensor's elements are in native byte order")
    return name


def extended_numpy_dtype(name: str) -> Any:
    """The dtype that ml_dtypes gives NumPy for a type that NumPy lacks."""
    import numpy

    try:
        dtype = numpy.dtype(getattr(importlib.import_module("ml_dtypes"), name.removesuffix(_PADDED)))
    except ImportError as error:
        raise ExportError(f"NumPy lacks {name}: install ml_dtypes, or use DLPack") from error
    except AttributeError:
        dtype = None
    if dtype is None or name_of(dtype) != name:
        raise ExportError(f"neither NumPy nor ml_dtypes has {name}: use DLPack")
    return dtype
