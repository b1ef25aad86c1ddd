"""The Python side of `HostFunction`: turns the bytes of calls into arguments, and results into bytes."""

from collections.abc import Callable
from typing import Any

from ._errors import InvalidArgumentError, UnsupportedError
from ._records import native_dtype

Adapter = Callable[[Any], bytes]


def adapt(function: Any, arguments: Any, result: Any, batch: bool) -> tuple[Adapter, int | None, int | None]:
    """A function from bytes to bytes, and the sizes of one call's arguments and result; None for byte strings."""
    if not callable(function):
        raise InvalidArgumentError(f"HostFunction takes a function, not {type(function).__name__}")
    if arguments is bytes or result is bytes:
        if arguments is not bytes or not (result is bytes or result is None) or batch:
            raise UnsupportedError("a function of byte strings takes bytes, returns bytes or None, and has no batches")
        return lambda request: _string(function(request), result), None, None
    if arguments is None:
        raise InvalidArgumentError("arguments is None; for a function without any, give ()")

    import numpy

    members = arguments if isinstance(arguments, tuple) else (arguments,)
    packed = numpy.dtype([(f"f{i}", native_dtype(member)) for i, member in enumerate(members)], align=True)
    names = packed.names or ()
    returned = None if result is None else native_dtype(result)
    if batch and not names:
        raise InvalidArgumentError("a batch handler needs at least one argument")

    def answer_one(raw: bytearray) -> bytes:
        call = numpy.frombuffer(raw, packed)[0] if names else {}
        values = (call[name] if packed[name].kind == "V" else call[name].item() for name in names)
        return _results(function(*values), returned, ())

    def answer_all(raw: bytearray) -> bytes:
        calls = numpy.frombuffer(raw, packed)
        return _results(function(*(calls[name] for name in names)), returned, calls.shape)

    return answer_all if batch else answer_one, packed.itemsize, 0 if returned is None else returned.itemsize


def _string(reply: Any, result: Any) -> bytes:
    if result is None:
        return b""
    try:
        return reply if isinstance(reply, bytes) else memoryview(reply).tobytes()
    except TypeError:
        raise InvalidArgumentError(f"the handler must return bytes, not {type(reply).__name__}") from None


def _results(values: Any, dtype: Any, count: tuple[int, ...]) -> bytes:
    if dtype is None:
        return b""
    import numpy

    item = dtype.base
    given = numpy.asarray(values, item if item.names else None)
    if given.shape != count + dtype.shape:
        raise InvalidArgumentError(f"the handler must return shape {count + dtype.shape}, not {given.shape}")
    # NumPy would turn None into NaN, drop a fraction and wrap an integer, and the kernel would get a wrong answer.
    sources = {"b": "biu", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}.get(item.kind, item.kind)
    if given.dtype.kind not in sources:
        raise InvalidArgumentError(f"the handler must return {item}, not {given.dtype if count else repr(values)}")
    converted = given.astype(item, copy=False)
    if converted is not given and item.kind in "biuS" and (wrong := converted != given).any():
        raise InvalidArgumentError(f"the handler returned {given[wrong][0]}, which does not fit {item}")
    return converted.tobytes()
