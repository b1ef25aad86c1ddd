import ctypes
import weakref

import numpy as np
import pytest

import gpuferry as gf
from support import OldProducer, Producer, assert_same, eventually, stalled

A = np.arange(12, dtype=np.float32).reshape(3, 4)
HOST = (1, 0)
READ_ONLY, IS_COPIED = 1, 2


class Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("data", ctypes.c_uint64),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def export(tensor, **options):
    capsule = tensor.__dlpack__(max_version=(1, 0), **options)
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    managed = Versioned.from_address(get(capsule, b"dltensor_versioned"))
    managed.capsule = capsule
    return managed


@pytest.mark.parametrize(("kind", "name"), [(Producer, "used_dltensor_versioned"), (OldProducer, "used_dltensor")])
def test_old_and_new_producers(device, kind, name):
    for producer in (kind(A.T[::-1]), kind(gf.to_device(A.T[::-1], device))):
        assert_same(gf.to_host(gf.to_device(producer, device)), A.T[::-1])
        assert f'"{name}"' in repr(producer.capsule)


def test_only_a_cuda_producer_is_given_a_stream(device):
    first, second, third = (Producer(gf.to_device(A, device)) for _ in range(3))
    stream = gf.Stream(device)
    gf.to_host([first, second])
    gf.to_host(third, stream=stream)
    assert first.requests == second.requests
    if device.backend == "cuda":
        assert first.requests[0]["stream"] > 2
        assert third.requests[0]["stream"] == stream.native
    else:
        assert first.requests[0]["stream"] is third.requests[0]["stream"] is None


def test_a_bare_capsule_is_consumed_once(device):
    capsule = A.__dlpack__()
    assert_same(gf.to_host(gf.to_device(capsule, device)), A)
    with pytest.raises(gf.InvalidDataError, match="unused DLPack capsule"):
        gf.to_device(capsule, device)


def test_a_producer_that_misbehaves():
    class Elsewhere(Producer):
        def __dlpack_device__(self):
            return (8, 0)

    class Forgetful(Producer):
        def __dlpack__(self, **options):
            return None

    with pytest.raises(gf.UnsupportedError, match="8|Metal"):
        gf.to_host(Elsewhere(A))
    with pytest.raises(gf.InvalidDataError, match="None"):
        gf.to_host(Forgetful(A))
    with pytest.raises(gf.UnsupportedError, match="refuses DLPack"):
        gf.to_host(Producer(A.astype(">f4")))


def test_an_export_describes_our_memory(device):
    tensor = gf.to_device(A, device)
    managed = export(tensor)
    assert (managed.major, managed.flags, managed.shape[:2], managed.strides[:2]) == (1, 0, [3, 4], [4, 1])
    kind = {"cpu": 1, "cuda": 2, "opencl": 4}[device.backend]
    assert tuple(managed.device) == tensor.__dlpack_device__() == (kind, device.index)
    assert (managed.data, managed.byte_offset) == (tensor.native, tensor.offset)


@pytest.mark.parametrize(
    ("max_version", "name"),
    [(None, "dltensor"), ((0, 8), "dltensor"), ((1, 0), "dltensor_versioned"), ((2, 0), "dltensor_versioned")],
)
def test_a_dropped_capsule_frees_its_tensor(max_version, name):
    source = A.copy()
    alive = weakref.ref(source)
    capsule = gf.Tensor.adopt("cpu", source.ctypes.data, "float32", 12, owner=source).__dlpack__(
        max_version=max_version
    )
    del source
    assert f'"{name}"' in repr(capsule)
    assert alive() is not None
    del capsule
    assert eventually(lambda: alive() is None)


def test_numpy_shares_a_host_tensor():
    tensor = gf.to_device(A, "cpu")
    shared = np.from_dlpack(tensor)
    assert shared.ctypes.data == tensor.native
    del tensor
    assert_same(shared, A)


def test_copy(device):
    tensor = gf.to_device(A, device)
    copy, alias = export(tensor, copy=True), export(tensor, copy=False, dl_device=tensor.__dlpack_device__())
    assert (copy.flags, alias.flags) == (IS_COPIED, 0)
    assert (copy.data, copy.byte_offset) != (alias.data, alias.byte_offset) == (tensor.native, tensor.offset)
    assert_same(gf.to_host(copy.capsule), A)


def test_another_device(accelerator):
    tensor = gf.to_device(A, accelerator)
    managed = export(tensor, dl_device=HOST)
    assert (tuple(managed.device), managed.flags) == (HOST, IS_COPIED)
    assert_same(gf.to_host(managed.capsule), A)
    with pytest.raises(BufferError, match="copy=False"):
        export(tensor, dl_device=HOST, copy=False)
    with pytest.raises(BufferError):
        export(tensor, dl_device=(8, 0))


def test_what_a_capsule_cannot_say_is_refused():
    read_only = gf.Tensor.adopt("cpu", A.ctypes.data, "float32", 12, read_only=True)
    assert export(read_only).flags == READ_ONLY
    with pytest.raises(BufferError, match="read-only"):
        read_only.__dlpack__()
    with pytest.raises(BufferError, match="stride"):
        export(gf.Tensor.adopt("cpu", A.ctypes.data, "float32", 3, strides=[5]))


def test_stream_numbers(device):
    tensor = gf.to_device(A, device)
    valid = [None, -1, 1, 2] if device.backend == "cuda" else [None, -1]
    for stream in (None, -2, -1, 0, 1, 2):
        if stream in valid:
            assert export(tensor, stream=stream).data == tensor.native
        else:
            with pytest.raises(gf.InvalidArgumentError, match="stream"):
                export(tensor, stream=stream)


def test_the_consumers_stream_waits_for_the_data(accelerator):
    memory = gf.to_device(A, accelerator)
    consumer = gf.Stream(accelerator)
    with stalled(accelerator) as writer:
        tensor = gf.Tensor.adopt(accelerator, memory.native, "float32", 12, offset=memory.offset, ready=writer.record())
        export(tensor, stream=-1)
        export(tensor, stream=consumer.native)
        with pytest.raises(TimeoutError):
            consumer.synchronize(timeout=0.02)
    consumer.synchronize()


def test_only_cuda_has_the_cuda_array_interface(device):
    assert hasattr(gf.to_device(A, device), "__cuda_array_interface__") == (device.backend == "cuda")
