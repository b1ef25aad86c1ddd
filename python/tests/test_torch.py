import numpy as np
import pytest

import gpuferry as gf
from support import assert_same

torch = pytest.importorskip("torch")

A = np.arange(1 << 18, dtype=np.float32).reshape(512, 512)
CYCLES = 100_000_000  # About 50 ms: far longer than the calls that race with it.


@pytest.fixture
def gpu(cuda):
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no CUDA")
    return torch.device(str(cuda))


def test_devices_and_dtypes():
    tensor = gf.empty(torch.Size([2, 3]), torch.bfloat16, torch.device("cpu"))
    assert (tensor.shape, tensor.dtype, tensor.device) == ((2, 3), "bfloat16", gf.Device("cpu"))
    assert tensor.dtype == torch.bfloat16


@pytest.mark.parametrize("name", ["bool", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "complex64"])
def test_types_keep_their_bits(device, name):
    bits = torch.arange(64, dtype=torch.uint8) % (2 if name == "bool" else 64)
    tensor = gf.to_device(bits.view(getattr(torch, name)), device)
    assert tensor.dtype == name
    result = torch.from_dlpack(gf.to_host(tensor))
    assert result.dtype == getattr(torch, name)
    assert torch.equal(result.view(torch.uint8), bits)


def test_lazy_views_and_gradients_give_their_values(device):
    values = torch.tensor([1 + 2j, 3 - 4j])
    conjugate, negated = values.conj(), values.conj().imag
    assert conjugate.is_conj()
    assert negated.is_neg()
    results = gf.to_host(gf.to_device([conjugate, negated, torch.ones(2, requires_grad=True) * 2], device))
    assert [result.tolist() for result in results] == [[1 - 2j, 3 + 4j], [-2, 4], [2, 2]]
    with pytest.raises(gf.InvalidArgumentError, match="conjugated"):
        gf.to_host(values, conjugate)


def test_what_is_not_dense_says_so():
    with pytest.raises(gf.UnsupportedError, match="to_dense"):
        gf.to_host(torch.eye(2).to_sparse())
    with pytest.raises(gf.UnsupportedError, match="meta"):
        gf.to_host(torch.empty(2, device="meta"))


def test_a_state_dict_round_trips(device):
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    state = model.state_dict()
    result = gf.to_host(gf.to_device(state, device))
    assert (list(result), result._metadata) == (list(state), state._metadata)
    for name, value in state.items():
        assert_same(result[name], value.numpy())


def test_torch_uses_our_memory(gpu):
    tensor = gf.to_device(A, gpu)
    for shared in (torch.from_dlpack(tensor), torch.as_tensor(tensor, device=gpu)):
        assert shared.data_ptr() == tensor.native
        shared += 1
    assert_same(gf.to_host(tensor), A + 2)


def test_torch_uses_a_chunked_column(gpu):
    pa = pytest.importorskip("pyarrow")
    column = gf.to_device(pa.table({"price": pa.chunked_array([[1.0, 2.0], [3.0]])}), gpu)["price"]
    shared = torch.from_dlpack(column)
    assert (shared.data_ptr(), shared.tolist()) == (column.values.native, [1, 2, 3])


def test_we_use_torchs_memory(gpu):
    theirs = torch.from_numpy(A).to(gpu)
    alias = gf.to_device(theirs, gpu)
    assert (alias.native, alias.receipt.copies) == (theirs.data_ptr(), 0)
    results = gf.to_host([theirs, theirs.T, theirs[3:, ::2], theirs[0].expand(3, 512), theirs[1, 2], theirs[:0]])
    expected = [A, A.T, A[3:, ::2], np.broadcast_to(A[0], (3, 512)), A[1, 2], A[:0]]
    for pair in zip(results, expected, strict=True):
        assert_same(*pair)


@pytest.mark.parametrize("told", ["current", "object", "handle"])
def test_a_tensor_still_being_written_on_a_side_stream(gpu, told):
    theirs = torch.zeros(A.shape, device=gpu, requires_grad=True)
    side = torch.cuda.Stream(gpu)
    gf.to_host(theirs)
    with torch.no_grad():
        theirs.add_(0)  # Loading a kernel would wait for the sleep.
        torch.cuda.synchronize(gpu)
        with torch.cuda.stream(side):
            torch.cuda._sleep(CYCLES)
            theirs.add_(7)
            if told == "current":
                result = gf.to_host(theirs)
    if told != "current":
        result = gf.to_host(theirs, stream=side if told == "object" else side.cuda_stream)
    assert_same(result, np.full_like(A, 7))


def test_a_generic_stream(gpu):
    assert_same(gf.to_host(gf.to_device(A, gpu), stream=torch.Stream(gpu)), A)


def test_a_download_waits_for_the_stream_that_imported_our_tensor(gpu):
    tensor = gf.to_device(A, gpu)
    with torch.cuda.stream(torch.cuda.Stream(gpu)):
        shared = torch.from_dlpack(tensor)
        shared.add_(0)
        torch.cuda._sleep(CYCLES)
        shared.add_(1)
    assert_same(gf.to_host(tensor), A + 1)


def test_torch_reads_a_stream_ordered_upload(gpu):
    source = np.arange(16 << 20, dtype=np.int32)
    side = torch.cuda.Stream(gpu)
    transfer = gf.to_device_async(source, gpu, stream=side)
    for stream in (torch.cuda.Stream(gpu), side):
        with torch.cuda.stream(stream):
            assert_same(torch.from_dlpack(transfer.result()).clone().cpu().numpy(), source)


@pytest.mark.parametrize("stream", ["side", "default"])
def test_a_dropped_tensor_is_not_reused_while_torch_reads_it(gpu, stream):
    copy = torch.empty(A.shape, device=gpu)
    with torch.cuda.stream(torch.cuda.Stream(gpu) if stream == "side" else torch.cuda.default_stream(gpu)):
        shared = torch.from_dlpack(gf.to_device(A, gpu))
        torch.cuda._sleep(CYCLES)
        copy.copy_(shared)
        del shared
    later = [gf.to_device(np.zeros_like(A), gpu) for _ in range(4)]
    torch.cuda.synchronize(gpu)
    assert_same(copy.cpu().numpy(), A)
    assert not gf.to_host(later[0]).any()


def test_memory_that_torch_pinned_goes_by_one_dma(gpu):
    pinned = torch.arange(4 << 20).pin_memory()
    for source in (pinned, pinned.numpy()):
        tensor = gf.to_device(source, gpu)
        assert [(hop.source, hop.method) for hop in tensor.receipt.hops] == [("pinned", "dma")]
        assert tensor.receipt.copies == 1
    pinned.zero_()
    transfer = gf.to_host_async(tensor, pinned)
    assert transfer.receipt.copies == 1
    assert torch.equal(pinned, torch.arange(4 << 20))
