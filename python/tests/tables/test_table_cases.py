import itertools
import mmap
import struct

import numpy as np
import pyarrow as pa
import pytest
from arrow_checks import Capsules, assert_same, fetch, round_trip
from random_arrow import buffer

import gpuferry as gf


def test_sliced_strings_are_rebased(device):
    table = fetch(gf.to_device(pa.table({"s": ["a", None, "ccc"]}).slice(1), device))
    assert np.frombuffer(table["s"].chunk(0).buffers()[1], "i4").tolist() == [0, 0, 3]
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write(table)
    written = pa.ipc.open_stream(sink.getvalue()).read_all()["s"]
    assert (written.to_pylist(), written.null_count) == ([None, "ccc"], 1)


@pytest.mark.parametrize("start", [1, 3, 7, 8, 13, 65])
def test_bits_sliced_anywhere(device, start):
    flags = [None if i % 5 == 0 else i % 3 == 0 for i in range(300)]
    nested = [[None if flag is None else {"flag": flags[i // 2]}] * (i % 3) for i, flag in enumerate(flags)]
    table = pa.table({"flags": flags, "nested": nested})
    round_trip(table[start:-2], device)
    assert_same(fetch(gf.to_device(table, device)[start:-2]), table[start:-2])


def test_a_slice_past_row_two_to_the_31(device):
    start = 2**31 + 5
    memory = mmap.mmap(-1, start + 100, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    memory[start : start + 3] = b"\1\2\3"
    column = pa.Array.from_buffers(pa.int8(), len(memory), [None, pa.py_buffer(memory)])
    moved = gf.to_device(pa.table({"x": column}).slice(start, 3), device)
    assert fetch(moved)["x"].to_pylist() == [1, 2, 3]
    assert moved.receipt.bytes == 3


SCHEMA = pa.schema({"s": pa.string(), "l": pa.list_(pa.string_view()), "d": pa.dictionary(pa.int8(), pa.string())})
EDGES = {
    "nulls": pa.table({"n": [None, None], "s": pa.array([None, None], pa.string())}),
    "empty strings": pa.table({"s": ["", ""]}),
    "no rows": pa.RecordBatch.from_pylist([], SCHEMA),
    "no columns": pa.record_batch({"x": [1, 2, 3]}).select([]),
    "no batches": pa.Table.from_batches([], SCHEMA),
    "nothing": pa.table({}),
}


@pytest.mark.parametrize("combine", [False, True])
@pytest.mark.parametrize("name", EDGES)
def test_edges(device, name, combine):
    moved = round_trip(EDGES[name], device, combine=combine)
    assert moved.num_batches == 1 or not combine
    batch = pa.record_batch(Capsules(gf.to_host(moved), "__arrow_c_array__"))
    batch.validate(full=True)
    assert batch.num_rows == EDGES[name].num_rows


def views_of(references, data):
    views = b"".join(struct.pack("<i4sii", n, data[i][at : at + 4], i, at) for i, at, n in references)
    return pa.Array.from_buffers(pa.binary_view(), len(references), [None, *map(pa.py_buffer, [views, *data])])


def test_views_move_only_what_they_reference(device):
    data = [np.random.default_rng(seed).bytes(100_000) for seed in range(3)]
    views = views_of([(0, 0, 50), (2, 99_000, 20), (2, 10, 30), (2, 99_000, 20), (2, 20, 30), (1, 5, 13)], data)
    assert round_trip(views[1:5], device).receipt.bytes == 4 * 16 + 20 + 40
    assert gf.to_host(round_trip(views, device)[1:3]).receipt.bytes == 2 * 16 + 20 + 30


def test_many_scattered_views(device):
    data = [np.random.default_rng(seed).bytes(25_000_000) for seed in range(2)]
    places = np.random.default_rng(0).permutation(100_000)[:70_000].tolist()
    views = views_of([(place % 2, place // 2 * 500, 20) for place in places], data)
    assert round_trip(views, device).receipt.bytes == len(views) * (16 + 20)


def test_many_shuffled_views(device):
    order = np.random.default_rng(0).permutation(70_000).tolist()
    views = views_of([(0, place * 20, 20) for place in order], [np.random.default_rng(1).bytes(2_000_000)])
    assert round_trip(views, device).receipt.bytes == len(views) * (16 + 20)


def many_views(count):
    """Inline and long values, which fill many data buffers in order."""
    return pa.array([None if i % 7 == 0 else str(i) * (i % 9) for i in range(count)], pa.string_view())


def test_many_views_that_fill_their_buffers(device):
    views = many_views(50_000)
    whole = round_trip(views, device)
    assert round_trip(views[9:-9], device).receipt.bytes < whole.receipt.bytes
    assert round_trip(views[20_000:30_000], device).receipt.bytes < whole.receipt.bytes / 4
    round_trip(pa.chunked_array([views[3:], views[:10], views]), device, combine=True)


@pytest.mark.parametrize("wrong", [(-1, 0, 0), (13, 10**6, 0), (13, -1, 0), (13, 0, -1), (13, 0, 2**31 - 1)], ids=str)
@pytest.mark.parametrize("make", [many_views, lambda count: pa.array([None, "a"] * (count // 2), pa.string_view())])
def test_one_bad_view_among_many(device, make, wrong):
    valid = make(10_000)
    validity, views, *data = valid.buffers()
    raw = np.frombuffer(views, "i4").reshape(-1, 4).copy()
    array = pa.Array.from_buffers(valid.type, len(valid), [validity, pa.py_buffer(raw), *data])
    raw[7000, [0, 2, 3]] = wrong  # Under a null.
    assert_same(fetch(gf.to_device(array, device)), valid)
    raw[7001, [0, 2, 3]] = wrong
    with pytest.raises(gf.InvalidDataError, match="column 'v': a view"):
        gf.to_device(pa.table({"v": array}), device)


def test_list_views_and_dense_unions_move_only_what_they_reference(device):
    values = pa.array(range(100_000))
    lists = pa.ListViewArray.from_arrays([99_990, 5, 50_000], [10, 2, 0], values)
    assert round_trip(lists, device).receipt.bytes == 3 * 8 + 12 * 8
    union = pa.UnionArray.from_dense(pa.array([0, 0], "int8"), pa.array([3, 99_999], "int32"), [values, values])
    assert round_trip(union, device).receipt.bytes == 2 * 5 + 2 * 8


@pytest.mark.parametrize("start", [0, 1, 700_001, 1_999_990])
def test_a_slice_of_many_runs_reads_few(device, start):
    runs = pa.RunEndEncodedArray.from_arrays(np.arange(2, 2_000_001, 2, dtype="i4"), np.arange(1_000_000, dtype="i4"))
    part = gf.to_host(gf.to_device(runs, device)[start : start + 10])
    assert_same(pa.chunked_array(part), runs[start : start + 10])
    assert part.receipt.bytes <= 6 * 8
    assert part.receipt.wire_bytes < 32_768


def test_transforms_are_cut_anywhere(device):
    """Buffers long enough to be shared between workers and ring slots."""
    rng = np.random.default_rng(0)
    rows = 2_500_003
    offsets = np.cumsum(rng.integers(0, 2, rows + 1))
    strings = pa.Array.from_buffers(
        pa.large_binary(), rows, [None, buffer(offsets, "i8"), pa.py_buffer(rng.bytes(rows))]
    )
    bits = pa.Array.from_buffers(pa.bool_(), 80_000_000, [pa.py_buffer(rng.bytes(10_000_000)) for _ in range(2)])
    runs = pa.RunEndEncodedArray.from_arrays(np.arange(1, rows), np.zeros(rows - 1, "i1"))
    for array in [strings, bits, runs]:
        moved = round_trip(array[3:], device)
        assert_same(fetch(moved[2:-1]), array[5:-1])
        round_trip(pa.chunked_array([array[5:1001], array[3:]]), device, combine=True)


def test_dictionaries_keep_their_types(device):
    def chunk(words):
        inner = pa.DictionaryArray.from_arrays(pa.array([1, 0, None], "uint8"), words)
        return pa.DictionaryArray.from_arrays(pa.array([1, 1, 0], "uint64"), pa.ListArray.from_arrays([0, 1, 3], inner))

    round_trip(pa.chunked_array([chunk(["a", "b"]), chunk(["c", "d", "e"])]), device)


def test_a_shared_dictionary_moves_once(device):
    first, second = (pa.array(np.arange(1000) + shift) for shift in range(2))
    chunks = [pa.DictionaryArray.from_arrays(pa.array([1, 2], "int16"), d) for d in [first, second] * 3]
    moved = round_trip(pa.chunked_array(chunks), device)
    assert moved.receipt.bytes == 6 * 4 + 2 * 8000
    assert gf.to_host(moved[1:]).receipt.bytes == moved.receipt.bytes - 2


def test_an_empty_slice_keeps_its_dictionary(device):
    column = gf.to_device(pa.array(["a", "b"]).dictionary_encode(), device)
    assert fetch(column[1:1]).chunk(0).dictionary.to_pylist() == ["a", "b"]


def test_each_stream_is_fresh(device):
    table = pa.Table.from_batches([pa.record_batch({"x": [1, 2]})] * 2)
    host = gf.to_host(gf.to_device(table, device))
    readers = [pa.RecordBatchReader.from_stream(host) for _ in range(3)]
    del host
    assert all(reader.read_all().equals(table) for reader in readers)


def test_host_protocols_refuse_a_device_table(accelerator):
    moved = gf.to_device(pa.table({"x": [1]}), accelerator)
    for protocol in [moved.__arrow_c_stream__, moved.__arrow_c_array__]:
        with pytest.raises(gf.Error, match="to_host"):
            protocol()


def test_names_and_metadata_are_kept(device):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(8.0).reshape(2, 2, 2))
    fields = [
        pa.field("x", pa.int64(), nullable=False, metadata={b"\0\xff": b"", b"k": b"\0v"}),
        pa.field("x", pa.map_(pa.string(), pa.int8(), keys_sorted=True)),
        pa.field("", pa.dictionary(pa.int8(), pa.string(), ordered=True)),
        pa.field("größe 🚢", tensors.type),
    ]
    columns = [[1, 2], [[("a", 1)], None], ["lo", "hi"], tensors]
    table = pa.table(columns, pa.schema(fields, metadata={b"raw": bytes(range(256))}))
    moved = round_trip(table, device)
    assert_same(fetch(moved.select([3, 0, 0])), table.select([3, 0, 0]))
    with pytest.raises(gf.Error, match="'x'"):
        moved["x"]


def test_a_struct_with_null_rows_stays_a_column(device):
    structs = pa.array([{"a": 1}, None, {"a": 3}])
    assert isinstance(round_trip(structs, device), gf.Column)
    assert_same(fetch(gf.to_device(structs[2:], device)), pa.table({"a": [3]}))


def test_device_slices_are_sent_on(device):
    table = pa.table({"s": ["a", None, "ccc", "dd"], "l": [["x"], ["y", None], None, []]})
    for target in {gf.Device("cpu"), device}:
        assert_same(fetch(gf.to_device(gf.to_device(table, device)[1:3], target, copy=True)), table[1:3])


def test_slices_go_from_device_to_device(device, accelerator):
    table = pa.table({"s": ["a", None, "ccc", "dd"], "v": pa.array(["x" * 20, "y" * 30, None, ""], pa.string_view())})
    moved = gf.to_device(table, accelerator)
    for start, stop in itertools.combinations_with_replacement(range(0, 5, 2), 2):
        assert_same(fetch(gf.to_device(moved[start:stop], device)), table[start:stop])


@pytest.mark.parametrize("offsets", [[0, 3, 2, 4], [0, 2**30, 2, 4], [0, -5, 2, 4]])
@pytest.mark.parametrize("kind", [pa.string(), pa.list_(pa.int8())], ids=str)
def test_bad_offsets_name_the_column(device, kind, offsets):
    raw = np.array([0, 1, 2, 4], "i4")
    if kind == pa.string():
        array = pa.Array.from_buffers(kind, 3, [None, pa.py_buffer(raw), pa.py_buffer(b"abcd")])
    else:
        array = pa.Array.from_buffers(kind, 3, [None, pa.py_buffer(raw)], children=[pa.array([1, 2, 3, 4], "int8")])
    table = pa.table({"fine": [1, 2, 3], "broken": array})
    raw[:] = offsets
    with pytest.raises(gf.InvalidDataError, match="column 'broken'.*offsets"):
        gf.to_device(table, device)
    round_trip(table.select(["fine"]), device)


def test_a_failing_stream_gives_its_message(device):
    def batches():
        yield pa.record_batch({"x": [1]})
        raise ValueError("the tape ran out")

    with pytest.raises(gf.Error, match="the tape ran out"):
        gf.to_device(pa.RecordBatchReader.from_batches(pa.schema({"x": pa.int64()}), batches()), device)
