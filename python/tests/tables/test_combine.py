import pyarrow as pa
import pytest
from arrow_checks import fetch, round_trip

import gpuferry as gf


def encoded(*dictionaries, index="int8", ordered=False):
    """A chunk for each dictionary, which lists its values backwards and then a null."""
    return pa.chunked_array(
        pa.DictionaryArray.from_arrays(pa.array([*reversed(range(len(values))), None], index), values, ordered=ordered)
        for values in dictionaries
    )


def combined_dictionary(column, device):
    (chunk,) = fetch(gf.to_device(column, device, combine=True)).chunks
    assert chunk.type == column.type
    assert chunk.to_pylist() == column.to_pylist()
    return chunk.dictionary.to_pylist()


def test_no_value_is_added_twice(device):
    assert combined_dictionary(encoded(["b", "a"], ["a", "c", None], [None, "b"]), device) == ["b", "a", "c", None]


def test_equal_dictionaries_give_that_dictionary(device):
    assert combined_dictionary(encoded(*[list(range(128))] * 3, ordered=True), device) == list(range(128))


def test_pandas_takes_the_result(device):
    pytest.importorskip("pandas")
    series = fetch(gf.to_device(encoded(["b", "a"], ["a", "c"]), device, combine=True)).to_pandas()
    assert list(series.cat.categories) == ["b", "a", "c"]


def test_an_order_is_kept(device):
    column = encoded(["low", "high"], ["low", "mid", "high"], ordered=True)
    assert combined_dictionary(column, device) == ["low", "mid", "high"]


@pytest.mark.parametrize("other", [["high", "low"], ["mid"]])
def test_an_order_is_never_invented(device, other):
    with pytest.raises(gf.UnsupportedError, match="column 'level'.*ordered"):
        gf.to_device(pa.table({"level": encoded(["low", "high"], other, ordered=True)}), device, combine=True)


def test_indices_that_overflow_are_refused(device):
    halves = [list(range(128)), list(range(128, 256))]
    assert combined_dictionary(encoded(*halves, index="uint8"), device) == list(range(256))
    with pytest.raises(gf.UnsupportedError, match="256 values.*int8"):
        gf.to_device(encoded(*halves), device, combine=True)


def test_an_index_out_of_range_is_refused(device):
    broken = pa.DictionaryArray.from_arrays(pa.array([2], "int8"), ["x", "y"], safe=False)
    with pytest.raises(gf.InvalidDataError, match="index 2 lies outside"):
        gf.to_device(pa.chunked_array([*encoded(["a"]).chunks, broken]), device, combine=True)


def test_offsets_that_overflow_are_refused(device):
    lists = pa.ListArray.from_arrays([0, 2**30], pa.Array.from_buffers(pa.struct([]), 2**30, [None]))
    assert len(gf.to_device(pa.chunked_array([lists, lists]), device)) == 2
    with pytest.raises(gf.UnsupportedError, match="overflow its 32-bit offsets"):
        gf.to_device(pa.chunked_array([lists, lists]), device, combine=True)


def test_run_ends_that_overflow_are_refused(device):
    runs = pa.RunEndEncodedArray.from_arrays(pa.array([2**14], "int16"), [7])
    round_trip(pa.chunked_array([runs, runs[1:]]), device, combine=True)
    with pytest.raises(gf.UnsupportedError, match="overflow its 16-bit run ends"):
        gf.to_device(pa.chunked_array([runs, runs]), device, combine=True)


def test_the_receipt_owns_up_to_the_way_through_the_host(accelerator):
    moved = gf.to_device(pa.chunked_array([[1, 2], [3]]), accelerator)
    combined = gf.to_device(moved, accelerator, combine=True)
    assert "host" in combined.receipt.reason
    assert combined.receipt.copies >= 2
    assert combined.receipt.hops[0].source == combined.receipt.hops[-1].destination == str(accelerator)
    assert gf.to_device(combined, accelerator, combine=True).receipt.copies == 0
    with pytest.raises(gf.UnsupportedError, match="on the host.*max_copies is 1"):
        gf.to_device(moved, accelerator, combine=True, max_copies=1)
