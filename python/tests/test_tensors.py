import array
import ctypes
import mmap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import gpuferry as gf
from support import assert_same, eventually, random_array

DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128".split()


def unaligned(a):
    moved = np.empty(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    moved[...] = a
    return moved


def field_of_records(a):
    records = np.zeros(a.shape, [("pad", "u1"), ("value", a.dtype)])
    records["value"] = a
    return records["value"]


LAYOUTS = {
    "contiguous": lambda a: a,
    "reversed": lambda a: a[:, ::-1],
    "transposed": lambda a: a.T,
    "every_other": lambda a: a[:, ::2],
    "broadcast": lambda a: np.broadcast_to(a[0], (5, *a.shape)),
    "zero_d": lambda a: a[1, 2, ...],
    "empty": lambda a: a[:0],
    "empty_inside": lambda a: a[:, :0],
    "read_only": lambda a: np.frombuffer(a.tobytes(), a.dtype),
    "unaligned": unaligned,
    "odd_stride": field_of_records,
    "big_endian": lambda a: a.astype(">i4"),
    "big_endian_strided": lambda a: a.astype(">i4").T[::-3],
}


@pytest.mark.parametrize("rows", [7, 6000])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_arrives_with_at_most_one_host_copy(device, layout, rows):
    source = LAYOUTS[layout](random_array((rows, 130), np.int32))
    tensor = gf.to_device(source, device)
    assert (tensor.shape, tensor.dtype, tensor.device) == (source.shape, "int32", device)
    assert tensor.contiguous
    assert not tensor.read_only
    assert tensor.receipt.bytes == source.nbytes
    assert tensor.receipt.copies <= 2
    assert_same(gf.to_host(tensor), source)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("order", "<>")
def test_every_numpy_type_keeps_its_bits(device, dtype, order):
    source = random_array((3, 50), np.dtype(dtype).newbyteorder(order))
    tensor = gf.to_device(source, device)
    assert tensor.dtype == dtype
    result = gf.to_host(tensor)
    assert type(result) is np.ndarray
    assert_same(result, source)


@pytest.mark.parametrize(
    "name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu", "int4", "float4_e2m1fn"]
)
def test_types_that_numpy_lacks_come_back_as_host_tensors(device, name):
    dtype = getattr(pytest.importorskip("ml_dtypes"), name)
    source = random_array((4, 9), dtype).T
    result = gf.to_host(gf.to_device(source, device))
    assert isinstance(result, gf.Tensor)
    assert result.dtype == dtype
    assert_same(np.asarray(result), source)
    assert_same(gf.to_host(gf.to_device(result, device), np.empty(source.shape, dtype)), source)


@st.composite
def views(draw, writable=False):
    dtype = np.dtype(draw(st.sampled_from(DTYPES))).newbyteorder("=" if writable else draw(st.sampled_from("<>")))
    base = random_array(draw(hnp.array_shapes(min_dims=0, max_dims=5, max_side=7)), dtype, draw(st.integers(0, 99)))
    view = base[(*(draw(st.slices(size)) for size in base.shape), ...)]
    view = view.transpose(draw(st.permutations(range(view.ndim))))
    if not writable and draw(st.booleans()):
        view = np.broadcast_to(view, (draw(st.integers(0, 3)), *view.shape))
    return base, view


@given(views())
def test_random_views_round_trip(device, case):
    _, view = case
    assert_same(gf.to_host(gf.to_device(view, device)), view)


@given(views(writable=True))
def test_out_of_any_strides_changes_only_its_own_elements(device, case):
    base, out = case
    values = random_array(out.shape, out.dtype, seed=100)
    before, original = base.copy(), out.copy()
    assert gf.to_host(gf.to_device(values, device), out) is out
    assert_same(out, values)
    out[...] = original
    assert_same(base, before)


@given(views(writable=True))
def test_random_views_of_device_memory_download(device, case):
    base, view = case
    whole = gf.to_device(base, device)
    start = view.ctypes.data - base.ctypes.data if view.size else 0
    tensor = gf.Tensor.adopt(
        device, whole.native, view.dtype, view.shape, strides=view.strides, offset=whole.offset + start, owner=whole
    )
    assert_same(gf.to_host(tensor), view)
    assert_same(gf.to_host(gf.to_device(tensor, device, copy=True)), view)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (b"abc", np.array([97, 98, 99], np.uint8)),
        (bytearray(b"\x01\x02"), np.array([1, 2], np.uint8)),
        (array.array("d", [1.5, 2.5]), np.array([1.5, 2.5])),
        (memoryview(array.array("h", range(6)))[::-2], np.array([5, 3, 1], np.int16)),
        ((ctypes.c_int32.__ctype_be__ * 2)(1, 2), np.array([1, 2], np.int32)),
        (mmap.mmap(-1, 3), np.zeros(3, np.uint8)),
        (np.float64(2.5), np.array(2.5)),
        (np.arange(3).view(type("Subclass", (np.ndarray,), {})), np.arange(3)),
    ],
    ids=["bytes", "bytearray", "array", "memoryview", "ctypes", "mmap", "scalar", "subclass"],
)
def test_other_host_arrays(device, source, expected):
    assert_same(gf.to_host(gf.to_device(source, device)), expected)


def test_to_device_takes_a_snapshot(device):
    source = np.arange(100_000)
    tensor = gf.to_device(source, device)
    source[:] = -1
    assert_same(gf.to_host(tensor), np.arange(100_000))


def test_device_memory_is_aliased_unless_a_copy_is_asked_for(accelerator):
    tensor = gf.to_device(np.arange(1000), accelerator)
    alias, copy = gf.to_device(tensor, accelerator), gf.to_device(tensor, accelerator, copy=True)
    assert (alias.native, alias.offset, alias.receipt.copies) == (tensor.native, tensor.offset, 0)
    assert (copy.native, copy.offset) != (tensor.native, tensor.offset)
    assert_same(gf.to_host(copy), np.arange(1000))


def test_a_download_is_an_array_over_a_host_tensor_with_the_receipt(device):
    result = gf.to_host(gf.to_device(np.arange(1000), device))
    assert result.flags.writeable
    assert result.ctypes.data == result.base.native
    assert result.base.receipt.bytes == 8000


def test_pinned_memory_goes_by_one_copy_each_way(accelerator):
    pinned = gf.empty((1 << 20,), "int32", accelerator, memory="pinned")
    assert (pinned.memory, pinned.device) == ("pinned", gf.Device("cpu"))
    values = np.asarray(pinned)
    values[:] = np.arange(1 << 20)
    tensor = gf.to_device(values, accelerator, max_copies=1)
    assert tensor.receipt.copies == 1
    values[:] = 0
    transfer = gf.to_host_async(tensor, pinned)
    assert transfer.result() is pinned
    assert transfer.receipt.copies == 1
    assert_same(values, np.arange(1 << 20, dtype=np.int32))


def test_attributes_and_reprs(device):
    tensor = gf.empty((2, 3), np.float32, device)
    assert (tensor.shape, tensor.strides, tensor.ndim, tensor.size) == ((2, 3), (12, 4), 2, 6)
    assert (tensor.itemsize, tensor.nbytes, tensor.memory, tensor.receipt) == (4, 24, "device", None)
    assert repr(tensor) == f"Tensor(shape=(2, 3), dtype='float32', device='{device}')"
    receipt = gf.to_device(np.zeros(4096), device).receipt
    assert receipt.seconds > 0
    assert receipt.reason in str(receipt)
    assert str(receipt) in repr(receipt)
    assert repr(receipt.hops[0]).startswith("Hop(source='pageable', destination=")


@pytest.mark.parametrize("spelling", ["float64", "f8", "<f8", "double", float, np.float64, np.dtype("float64")])
def test_a_dtype_has_many_spellings(spelling):
    dtype = gf.empty(3, spelling, "cpu").dtype
    assert dtype == "float64"
    assert dtype == np.float64
    assert dtype != np.float32
    assert dtype != object
    assert np.dtype(dtype) == np.float64
    assert {"float64": 1}[dtype] == 1


def test_a_host_tensor_is_a_buffer():
    source = np.arange(6, dtype=np.int16).reshape(2, 3)
    tensor = gf.to_device(source, "cpu")
    view = memoryview(tensor)
    assert (view.format, view.tolist(), view.readonly) == ("h", source.tolist(), False)
    view[0, 0] = 7
    assert np.asarray(tensor)[0, 0] == 7
    assert not np.shares_memory(tensor.__array__(copy=True), view)
    assert tensor.__array__(np.float32).dtype == np.float32


def test_a_buffer_is_only_what_the_tensor_is():
    source = np.arange(6, dtype=np.int16)
    tensor = gf.Tensor.adopt("cpu", source.ctypes.data, "int16", 3, strides=[4], owner=source, read_only=True)
    assert memoryview(tensor).tolist() == [0, 2, 4]
    assert memoryview(tensor).readonly
    assert not np.asarray(tensor).flags.writeable
    with pytest.raises(BufferError, match="not contiguous"):
        array.array("b").frombytes(tensor)
    with pytest.raises(BufferError, match="bfloat16"):
        memoryview(gf.empty(2, "bfloat16", "cpu"))
    with pytest.raises(BufferError, match="int4"):
        np.asarray(gf.empty(2, "int4", "cpu"))


@pytest.mark.parametrize("read", [np.asarray, np.array, memoryview])
def test_the_host_cannot_read_a_device_tensor(accelerator, read):
    with pytest.raises(gf.ExportError, match="to_host"):
        read(gf.empty(3, "int8", accelerator))


def test_a_deleter_runs_once_after_the_last_export(device):
    memory = gf.to_device(np.arange(4), device)
    deleted = []
    tensor = gf.Tensor.adopt(device, memory.native, "int64", 4, offset=memory.offset, deleter=deleted.append)
    assert_same(gf.to_host(tensor), np.arange(4))
    capsule = tensor.__dlpack__()
    del tensor
    assert deleted == []
    del capsule
    assert eventually(lambda: device.trim() or deleted == [memory.native])


def test_a_failed_adoption_leaves_the_memory_to_the_caller():
    source, deleted = np.zeros(4), []
    with pytest.raises(gf.InvalidArgumentError):
        gf.Tensor.adopt("cpu", source.ctypes.data, "float64", (-1,), deleter=deleted.append)
    assert deleted == []
