"""What several test files need."""

import contextlib
import ctypes
import gc
import os
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import numpy as np

import gpuferry as gf

Pointer = ctypes.c_void_p


def assert_same(actual, expected):
    """The same shape, type and bits, in native byte order."""
    expected = np.asarray(expected)
    if not expected.dtype.isnative:
        expected = expected.byteswap().view(expected.dtype.newbyteorder())
    actual = np.asarray(actual)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert actual.tobytes() == expected.tobytes()


def random_array(shape, dtype, seed=0):
    """Random bits, so that floats include NaNs with payloads."""
    dtype = np.dtype(dtype)
    count = int(np.prod(shape)) * dtype.itemsize
    bits = np.random.default_rng(seed).integers(0, 2 if dtype.kind == "b" else 256, count, dtype=np.uint8)
    return bits.view(dtype).reshape(shape)


def eventually(condition):
    """Whether `condition` comes true. Memory that a stream used is let go only at a later call."""
    for _ in range(500):
        if condition():
            return True
        gc.collect()
        time.sleep(0.01)
    return False


def run_python(code, *arguments, flags=()):
    """Runs `code` in a new interpreter that has this package and these helpers, and expects a silent, clean exit."""
    paths = [str(Path(gf.__file__).parents[1]), str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")]
    process = subprocess.run(
        [sys.executable, *flags, "-c", textwrap.dedent(code), *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths))},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (process.returncode, process.stderr) == (0, ""), process.stdout + process.stderr
    return process.stdout


def block(stream):
    """Blocks a CUDA or OpenCL stream until the function that this returns is called."""
    context, native = Pointer(stream.device.native_context), Pointer(stream.native)
    if stream.device.backend == "opencl":
        opencl = ctypes.CDLL("libOpenCL.so.1")
        opencl.clCreateUserEvent.restype = Pointer
        gate = Pointer(opencl.clCreateUserEvent(context, None))
        assert opencl.clEnqueueBarrierWithWaitList(native, 1, ctypes.byref(gate), None) == 0

        def unblock():
            assert opencl.clSetUserEventStatus(gate, 0) == 0
            assert opencl.clReleaseEvent(gate) == 0

        return unblock

    cuda = ctypes.CDLL("libcuda.so.1")
    flag, portable_and_mapped, at_least = Pointer(), 3, 0
    assert cuda.cuCtxPushCurrent_v2(context) == 0
    # Never freed, since freeing pinned memory waits for the device.
    assert cuda.cuMemHostAlloc(ctypes.byref(flag), ctypes.c_size_t(4), portable_and_mapped) == 0
    ctypes.memset(flag, 0, 4)
    assert cuda.cuStreamWaitValue32_v2(native, flag, 1, at_least) == 0
    assert cuda.cuCtxPopCurrent_v2(ctypes.byref(Pointer())) == 0
    return lambda: ctypes.memset(flag, 1, 1)


@contextlib.contextmanager
def stalled(device, native=None):
    """A stream that runs nothing until the block ends. If the test hangs on it, it opens, and the test fails."""
    gf.to_host(gf.to_device(np.zeros(1 << 20, np.uint8), device))  # First use may wait for the whole device.
    stream = gf.Stream(device) if native is None else gf.Stream.borrow(device, native)
    unblock = block(stream)
    ended = threading.Event()
    in_time = []

    def open_gate():
        in_time.append(ended.wait(10))
        unblock()

    keeper = threading.Thread(target=open_gate)
    keeper.start()
    try:
        yield stream
    finally:
        ended.set()
        keeper.join()
        stream.synchronize()
    assert in_time == [True], "a call waited for the stalled stream"


class Producer:
    """Offers an array by DLPack alone, and notes how it was asked."""

    def __init__(self, array):
        self.array = array
        self.requests = []
        self.capsule = None

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        self.requests.append(options)
        self.capsule = self.array.__dlpack__(**options)
        return self.capsule


class OldProducer(Producer):
    """From before DLPack 1.0."""

    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)
