import gc
import weakref

import numpy as np
import pytest

import gpuferry as gf
from support import assert_same, eventually

A = np.arange(1 << 18, dtype=np.float32).reshape(512, 512)

SLOW_COPY = """
extern "C" __global__ void slow_copy(const float* from, float* to, int count) {
  for (const long long start = clock64(); clock64() - start < 100000000;) {}
  __threadfence();
  for (int i = threadIdx.x; i < count; i += blockDim.x) to[i] = ((const volatile float*)from)[i];
}
"""


@pytest.fixture(scope="module")
def cupy(cuda):
    module = pytest.importorskip("cupy")
    with module.cuda.Device(cuda.index):
        yield module


@pytest.fixture(scope="module")
def slow_copy(cupy):
    """Queues a copy on CuPy's current stream that starts after about 50 ms."""
    kernel = cupy.RawKernel(SLOW_COPY, "slow_copy")
    kernel.compile()
    return lambda source, target: kernel((1,), (256,), (source, target, np.int32(source.size)))


def test_cupy_uses_our_memory(cuda, cupy):
    tensor = gf.to_device(A, cuda)
    for shared in (cupy.from_dlpack(tensor), cupy.asarray(tensor)):
        assert shared.data.ptr == tensor.native
        assert_same(shared.get(), A)


def test_we_use_cupys_memory(cuda, cupy):
    theirs = cupy.asarray(A)
    assert gf.to_device(theirs, cuda).native == theirs.data.ptr
    for view in (lambda a: a, lambda a: a.T, lambda a: a[5:, ::3], lambda a: a[::-1, ::-2], lambda a: a[:0]):
        assert_same(gf.to_host(view(theirs)), view(A))


@pytest.mark.parametrize("step", [1, -1], ids=["dlpack", "cuda_array_interface"])
@pytest.mark.parametrize("current", [True, False])
def test_an_array_still_being_written_on_a_cupy_stream(cupy, slow_copy, step, current):
    source, target = cupy.asarray(A), cupy.asarray(np.zeros_like(A))
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as side:
        slow_copy(source, target)
        if current:
            result = gf.to_host(target[::step])
    if not current:
        result = gf.to_host(target[::step], stream=side)
    assert_same(result, A[::step])


@pytest.mark.parametrize("owned", [True, False])
def test_a_cupy_stream_that_goes_before_our_tensor(cuda, cupy, slow_copy, owned):
    tensor, target = gf.to_device(A, cuda), cupy.empty(A.shape, A.dtype)
    side = cupy.cuda.Stream(non_blocking=True)
    # Without an owner to hold, all that we have is the handle of a destroyed stream.
    if owned:
        with side:
            shared = cupy.from_dlpack(tensor)
    else:
        shared = cupy.asarray(tensor)
        tensor.record_stream(side.ptr)
    with side:
        slow_copy(shared, target)
    alive = weakref.ref(side)
    del side
    gc.collect()
    assert (alive() is not None) == owned
    del shared, tensor
    later = [gf.to_device(np.zeros_like(A), cuda) for _ in range(4)]
    cupy.cuda.Device().synchronize()
    assert_same(target.get(), A)
    del later
    assert eventually(lambda: cuda.trim() or alive() is None)


def test_jax_both_ways(cuda):
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("JAX has no CUDA")
    tensor = gf.to_device(A, cuda)
    shared = jax.dlpack.from_dlpack(tensor)
    assert shared.unsafe_buffer_pointer() == tensor.native
    theirs = shared + 1
    assert_same(gf.to_host(theirs), A + 1)
    assert gf.to_device(theirs, cuda).native == theirs.unsafe_buffer_pointer()


def test_jax_uses_a_column(cuda):
    jax, pa = pytest.importorskip("jax"), pytest.importorskip("pyarrow")
    if jax.default_backend() != "gpu":
        pytest.skip("JAX has no CUDA")
    column = gf.to_device(pa.chunked_array([[1, 2], [3]], pa.int32()), cuda)
    shared = jax.dlpack.from_dlpack(column)
    assert (shared.unsafe_buffer_pointer(), shared.tolist()) == (column.values.native, [1, 2, 3])


def test_numba_both_ways(cuda):
    numba = pytest.importorskip("numba.cuda")
    if not numba.is_available():
        pytest.skip("Numba has no CUDA")
    with numba.gpus[cuda.index]:
        tensor = gf.to_device(A, cuda)
        shared = numba.as_cuda_array(tensor)
        assert shared.__cuda_array_interface__["data"][0] == tensor.native
        assert_same(shared.copy_to_host(), A)
        stream = numba.stream()
        theirs = numba.to_device(A, stream=stream)
        assert_same(gf.to_host(theirs, stream=stream), A)
        assert_same(gf.to_host(theirs[2:, ::3]), A[2:, ::3])
