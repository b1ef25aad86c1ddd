"""The benchmarks whose peer is PyTorch. Each runs in a process of its own, and prints rows of JSON."""

import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import gpuferry as gf

GIB = 1 << 30
RNG = np.random.default_rng(1)


def seconds(work: Callable[[], object]) -> float:
    """The time until the data has arrived. Dropping the result is not part of it."""
    start = time.perf_counter()
    result = work()
    torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    del result
    return elapsed


def race(repeats: int, *contestants: Callable[[], object]) -> list[float]:
    """Each contestant's median seconds. They take turns, after two rounds of warming up."""
    rounds = [[seconds(work) for work in contestants] for _ in range(repeats + 2)]
    return [statistics.median(times) for times in zip(*rounds[2:], strict=True)]


def report(work: str, size: int, ours: float, peer: str, theirs: float) -> None:
    print(json.dumps({"work": work, "bytes": size, "seconds": ours, "peer": peer, "peer_seconds": theirs}), flush=True)


def verify(is_equal: bool) -> None:
    if not is_equal:
        sys.exit("the wrong bytes arrived")


def upload(data: Any) -> Any:
    return gf.to_device(data, "cuda", compress="never")


def download(data: Any) -> Any:
    return gf.to_host(data, compress="never")


def first(library: str, direction: str) -> None:
    """Prints the seconds of the process's first transfer. The context exists, and gpuferry has not been used."""
    source = RNG.random(GIB // 4, dtype=np.float32)
    on_device = torch.rand(source.size, device="cuda")
    torch.cuda.synchronize()
    calls: dict[tuple[str, str], Callable[[], Any]] = {
        ("gpuferry", "up"): lambda: upload(source),
        ("gpuferry", "down"): lambda: download(on_device),
        ("torch", "up"): lambda: torch.from_numpy(source).cuda(),
        ("torch", "down"): on_device.cpu,
    }
    results = []
    elapsed = seconds(lambda: results.append(calls[library, direction]()))
    expected = torch.from_numpy(source) if direction == "up" else on_device
    verify(torch.equal(torch.from_dlpack(results[0]).cuda(), expected.cuda()))
    print(elapsed)


def strided() -> None:
    view = RNG.random((16384, 16384), dtype=np.float32)[:, ::2]
    ours, theirs = race(5, lambda: upload(view), lambda: torch.from_numpy(view).cuda())
    verify(torch.equal(torch.from_dlpack(upload(view)), torch.from_numpy(view).cuda()))
    report("x[:, ::2] of a float32 matrix", view.nbytes, ours, "PyTorch", theirs)


def arrays() -> None:
    # Enough lists that each has left the cache when its turn comes again.
    lists = [[RNG.random(1000, dtype=np.float32) for _ in range(2000)] for _ in range(81)]
    turns = iter(lists * 2)
    ours, theirs = race(41, lambda: upload(next(turns)), lambda: [torch.from_numpy(x).cuda() for x in next(turns)])
    arrived = torch.stack([torch.from_dlpack(tensor) for tensor in upload(lists[0])])
    verify(np.array_equal(arrived.cpu().numpy(), lists[0]))
    report("2,000 small arrays", sum(x.nbytes for x in lists[0]), ours, "PyTorch loop", theirs)


def lineitem(path: str) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pq.read_table(path)
    on_device = upload(table)
    size = on_device.receipt.bytes
    ready = torch.randint(255, (size,), dtype=torch.uint8, device="cuda")
    pinned = torch.empty(size, dtype=torch.uint8, pin_memory=True).copy_(ready)
    ours, link = race(9, lambda: upload(table), lambda: ready.copy_(pinned, non_blocking=True))
    report("lineitem up", size, ours, "link", link)
    ours, link = race(9, lambda: pa.table(download(on_device)), lambda: pinned.copy_(ready, non_blocking=True))
    report("lineitem down", size, ours, "link", link)
    verify(pa.table(download(on_device)).equals(table, check_metadata=True))


def prefetch() -> None:
    """32 batches of 256 MiB from pageable memory, each summed again and again for as long as its transfer takes."""
    sources = [RNG.integers(1 << 31, size=GIB // 32, dtype=np.int64) for _ in range(4)]
    resident = [torch.from_numpy(source).cuda() for source in sources]
    turns = iter(sources * 9)
    transfer, hundred = race(7, lambda: upload(next(turns)), lambda: [resident[0].sum() for _ in range(100)])
    passes = round(100 * transfer / hundred)

    def compute(batches: Any, waits: bool) -> None:
        totals = []
        for batch in batches:
            values = torch.from_dlpack(batch)
            total = [values.sum() for _ in range(passes)][-1]
            totals.append(total.item() if waits else total)
        verify([int(total) for total in totals] == expected * 8)

    def fetched(depth: int, waits: bool) -> None:
        compute(gf.prefetch(sources * 8, "cuda", depth=depth, compress="never"), waits)

    def unused() -> None:
        for _ in gf.prefetch(sources * 8, "cuda", compress="never"):
            pass

    pinned = [torch.from_numpy(source).pin_memory() for source in sources]
    buffers, side = [torch.empty_like(resident[0]) for _ in range(2)], torch.cuda.Stream()

    def double_buffered() -> Iterator[Any]:
        """The best case: nothing to stage or allocate."""
        for index in range(33):
            torch.cuda.current_stream().wait_stream(side)
            side.wait_stream(torch.cuda.current_stream())
            if index < 32:
                with torch.cuda.stream(side):
                    buffers[index % 2].copy_(pinned[index % 4], non_blocking=True)
            if index > 0:
                yield buffers[(index - 1) % 2]

    def by_hand(waits: bool) -> None:
        compute(double_buffered(), waits)

    expected = [int(source.sum()) for source in sources]
    for waits, work in ((False, "prefetch"), (True, "prefetch, each step waited for")):
        ours, deeper, alone, best, transfers = race(
            3,
            partial(fetched, 1, waits),
            partial(fetched, 2, waits),
            partial(compute, resident * 8, waits),
            partial(by_hand, waits),
            unused,
        )
        report(work, 8 * GIB, ours, "the compute alone", alone)
        report(f"{work}, depth 2", 8 * GIB, deeper, "the compute alone", alone)
        report(f"{work}, by PyTorch from pinned memory", 8 * GIB, best, "the compute alone", alone)
        # The link may have changed speed since the compute was sized.
        report(f"{work}, its transfers alone", 8 * GIB, transfers, "the compute alone", alone)


def matrix() -> None:
    """16 columns of 4 Mi float64 and int64 values to a float32 matrix, and the codes of a dictionary column."""
    import pyarrow as pa

    arrays = [RNG.random(1 << 22) if index % 2 else RNG.integers(1 << 40, size=1 << 22) for index in range(16)]
    table = pa.table(arrays, names=[str(index) for index in range(16)])
    moved = upload(table)
    columns = [torch.from_dlpack(moved[name]) for name in moved.column_names]

    def stacked(parts: Any) -> torch.Tensor:
        return torch.stack([part.float() for part in parts], dim=1)

    contests: tuple[tuple[str, Callable[[], Any], Callable[[], Any]], ...] = (
        ("host", lambda: gf.to_matrix(table), lambda: stacked(torch.from_numpy(array).cuda() for array in arrays)),
        ("device", lambda: gf.to_matrix(moved), lambda: stacked(columns)),
    )
    for work, ours, theirs in contests:
        verify(torch.equal(torch.from_dlpack(ours()), theirs()))
        times = race(5, ours, theirs)
        report(f"a {work} table to a matrix", GIB // 4, times[0], "PyTorch", times[1])

    words = pa.array([f"city {number}" for number in range(1000)]).take(RNG.integers(1000, size=1 << 22))
    for work, column in (("strings", upload(words)), ("a dictionary", upload(words.dictionary_encode()))):
        verify(np.array_equal(download(column.codes()), words.dictionary_encode().indices))
        times = race(3, column.codes, words.dictionary_encode)
        report(f"codes of {work} on the device", 8 << 22, times[0], "pyarrow on the host", times[1])


def footprint() -> None:
    """Prints the staging memory after 6 GiB has moved each way, and the CPU time that an idle second then takes."""
    source = np.tile(RNG.integers(255, size=(1 << 20) + 1, dtype=np.uint8), 6 * 1024)
    out = np.empty_like(source)
    gf.to_host(upload(source), out=out, compress="never")
    verify(np.array_equal(source, out))
    time.sleep(0.1)
    start = time.process_time()
    time.sleep(1)
    idle = time.process_time() - start
    print(json.dumps({"staging_bytes": gf.Device("cuda").memory_stats().staging, "idle_cpu_seconds": idle}))


if __name__ == "__main__":
    SUITES: list[Callable[..., None]] = [first, strided, arrays, lineitem, prefetch, matrix, footprint]
    {suite.__name__: suite for suite in SUITES}[sys.argv[1]](*sys.argv[2:])
