"""Other libraries' streams as ours."""

import operator
import sys
from typing import Any

from ._core import Device, Stream
from ._errors import InvalidArgumentError, UnsupportedError
from ._frameworks import is_instance

# CUDA's special handles, which DLPack and the CUDA array interface use too.
LEGACY_DEFAULT = 1
PER_THREAD_DEFAULT = 2


def as_stream(stream: Any, device: Device) -> Stream:
    """Any form of `stream=`. One that does not say which device it is of is taken to be of `device`."""
    if isinstance(stream, Stream):
        return stream
    if hasattr(stream, "__index__") and not isinstance(stream, bool):
        return _borrow(device, operator.index(stream))
    if type(stream) is getattr(sys.modules.get("torch"), "Stream", None) and stream.device.type == "cuda":
        # The generic class, which torch.accelerator gives, does not show its handle.
        stream = sys.modules["torch"].cuda.Stream(
            stream_id=stream.stream_id, device_index=stream.device_index, device_type=stream.device_type
        )
    handle, index = _describe(stream)
    if device.backend != "cuda" or index not in (None, device.index):
        device = Device(f"cuda:{index or 0}")
    return _borrow(device, handle, stream if _keeps_alive(stream) else None)


def consumer_stream(handle: int, device: Device) -> Stream:
    """The stream that a DLPack consumer named. With its object as the owner, reuse waits for that stream alone."""
    if device.backend == "cuda" and handle > PER_THREAD_DEFAULT:
        for current in _current_streams(device.index):
            if _describe(current)[0] == handle and _keeps_alive(current):
                return _borrow(device, handle, current)
    return _borrow(device, handle)


def _borrow(device: Device, handle: int, owner: object = None) -> Stream:
    if handle < 0:
        raise InvalidArgumentError(f"stream must not be negative, and is {handle}")
    if device.backend == "cpu":
        return Stream(device)  # Host memory is read at once, so there is nothing to order.
    if device.backend == "opencl" and handle <= PER_THREAD_DEFAULT:
        raise InvalidArgumentError(f"stream {handle} is not a cl_command_queue, and {device} has no default stream")
    if handle <= PER_THREAD_DEFAULT:
        return Stream.borrow(device, 0 if handle == LEGACY_DEFAULT else handle)
    return Stream.borrow(device, handle, owner)


def _describe(stream: Any) -> tuple[int, int | None]:
    """A CUDA stream object's handle, and its device's index if it says."""
    if hasattr(stream, "cuda_stream"):  # PyTorch
        return stream.cuda_stream, stream.device.index
    if hasattr(stream, "ptr") and hasattr(stream, "device_id"):  # CuPy
        return stream.ptr, stream.device_id if stream.device_id >= 0 else None
    if (protocol := getattr(stream, "__cuda_stream__", None)) is not None:
        version, handle = protocol() if callable(protocol) else protocol
        if version != 0:
            raise UnsupportedError(f"version {version} of __cuda_stream__ is unknown")
        return int(handle), None
    if is_instance(stream, "numba.cuda.cudadrv.driver", "Stream"):
        return int(getattr(stream.handle, "value", stream.handle) or 0), None
    raise UnsupportedError(f"stream must be a Stream, an integer handle or a CUDA stream object, not {stream!r}")


def _keeps_alive(stream: Any) -> bool:
    """False for the wrappers around a handle that someone else may destroy."""
    if hasattr(stream, "cuda_stream"):
        return bool(getattr(stream, "stream_id", None) != stream.cuda_stream)  # An external stream's id is its handle.
    return not is_instance(stream, "cupy.cuda", "ExternalStream") and not getattr(stream, "external", False)


def _current_streams(index: int) -> list[Any]:
    streams = []
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        streams.append(torch.cuda.current_stream(index))
    if cupy := sys.modules.get("cupy"):
        streams.append(cupy.cuda.get_current_stream(index))
    return streams
