"""The CUDA array interface and CUDA's special streams, with no other library."""

import types

import numpy as np
import pytest

import gpuferry as gf
from support import Producer, assert_same, stalled

A = np.arange(12, dtype=np.int32).reshape(3, 4)


def offering(tensor, **changes):
    return types.SimpleNamespace(owner=tensor, __cuda_array_interface__=tensor.__cuda_array_interface__ | changes)


def test_export(cuda):
    tensor = gf.to_device(A, cuda)
    assert tensor.__cuda_array_interface__ == {
        "version": 3,
        "shape": (3, 4),
        "typestr": "<i4",
        "data": (tensor.native, False),
        "strides": None,
        "stream": None,
    }
    assert gf.to_device(A[:0], cuda).__cuda_array_interface__["data"] == (0, False)
    assert not hasattr(gf.empty(2, "bfloat16", cuda), "__cuda_array_interface__")
    for dtype in map(np.dtype, "?bHqefD"):
        assert gf.empty(2, dtype, cuda).__cuda_array_interface__["typestr"] == dtype.str


def test_import(cuda):
    tensor = gf.to_device(A, cuda)
    assert_same(gf.to_host(offering(tensor, shape=(4, 3), strides=(4, 16))), A.T)
    assert_same(gf.to_host(offering(gf.to_device(A[:0], cuda))), A[:0])
    alias = gf.to_device(offering(tensor, data=(tensor.native, True)), cuda)
    assert (alias.native, alias.read_only, alias.receipt.copies) == (tensor.native, True, 0)
    assert alias.__cuda_array_interface__["data"] == (tensor.native, True)
    for stream in (1, 2):
        assert_same(gf.to_host(offering(tensor, stream=stream)), A)


def test_import_waits_for_the_producers_stream(cuda):
    tensor = gf.to_device(A, cuda)
    with stalled(cuda) as stream:
        transfer = gf.to_host_async([offering(tensor, stream=stream.native)])
        with pytest.raises(TimeoutError):
            transfer.wait(0.02)
    assert_same(transfer.result()[0], A)


@pytest.mark.parametrize(
    ("changes", "words"), [({"mask": object()}, "mask"), ({"stream": 0}, "stream 0"), ({"data": None}, "malformed")]
)
def test_a_bad_interface_is_refused_before_any_pointer_is_used(changes, words):
    interface = {"version": 3, "shape": (0,), "typestr": "<i4", "data": (0, False)} | changes
    with pytest.raises(gf.Error, match=words):
        gf.to_host(types.SimpleNamespace(__cuda_array_interface__=interface))


def test_a_host_pointer_is_refused(cuda):
    with pytest.raises(gf.InvalidArgumentError):
        gf.to_host(offering(gf.to_device(A, cuda), data=(A.ctypes.data, False)))


def test_stream_0_is_the_default_stream(cuda):
    producer = Producer(gf.to_device(A, cuda))
    assert_same(gf.to_host(producer, stream=0), A)
    assert producer.requests[0]["stream"] == 1
    with stalled(cuda, native=0), pytest.raises(TimeoutError):
        gf.to_host(producer.array, stream=0, timeout=0.02)


def test_the_cuda_stream_protocol(cuda):
    stream, producer = gf.Stream(cuda), Producer(gf.to_device(A, cuda))
    assert stream.__cuda_stream__() == (0, stream.native)
    assert_same(gf.to_host(producer, stream=types.SimpleNamespace(__cuda_stream__=stream.__cuda_stream__)), A)
    assert producer.requests[0]["stream"] == stream.native
