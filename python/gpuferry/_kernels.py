"""The Python side of `Kernel`: its arguments, and where its compiler and headers are."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ._errors import InvalidArgumentError
from ._frameworks import is_instance


def get_include() -> str:
    """The folder that holds gpuferry/kernel/, for the `-I` flag of a compiler of your own, such as CuPy's."""
    return str(Path(__file__).parent / "include")


def nvrtc_folders() -> list[str]:
    """Where NVIDIA's wheels have put NVRTC."""
    roots = (Path(entry, "nvidia") for entry in sys.path)
    return [str(library.parent) for root in roots for library in root.glob("*/lib/libnvrtc.so.*")]


def simplified(value: Any, where: str) -> object:
    """An argument as a handle, a number or the bytes of a struct, if it is one. Arrays stay as they are."""
    if hasattr(value, "_kernel_handle"):
        return value._kernel_handle()
    if is_instance(value, "numpy", "generic") or (is_instance(value, "numpy", "ndarray") and value.ndim == 0):
        if value.dtype.kind in "biuf":
            return float(value) if value.dtype.kind == "f" else int(value)
        if value.dtype.kind in "cV" and not value.dtype.hasobject and value.dtype.isnative:
            return value.tobytes()
        raise InvalidArgumentError(f"{where}: a kernel takes no {value.dtype}")
    if isinstance(value, str | complex):
        raise InvalidArgumentError(f"{where}: a kernel takes no {type(value).__name__}")
    return value


def handle_struct(raw: bytes) -> Any:
    import numpy

    layout = numpy.dtype([("shared", "u8"), ("device", "u8"), ("constants", "u8", 4)], align=True)
    return numpy.frombuffer(bytearray(raw), layout).reshape(())


def forwarding(function: Callable[[Any], object], what: str) -> Callable[[Any], object]:
    """A function that can be weakly referenced, which a bound method such as `list.append` cannot usefully be."""
    if not callable(function):
        raise InvalidArgumentError(f"{what} must be callable, not {function!r}")
    return lambda value: function(value)


def print_to_stderr(message: str) -> None:
    print(message, file=sys.stderr)
