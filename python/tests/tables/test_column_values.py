from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import gpuferry as gf


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [
        (pa.uint8(), "u1"),
        (pa.int64(), "i8"),
        (pa.float16(), "f2"),
        (pa.float64(), "f8"),
        (pa.date32(), "i4"),
        (pa.time64("ns"), "i8"),
        (pa.timestamp("us", "UTC"), "i8"),
        (pa.duration("s"), "i8"),
    ],
    ids=str,
)
def test_chunks_become_one_tensor(device, kind, dtype):
    numbers = np.arange(100, dtype=dtype)
    array = pa.array(numbers).view(kind)
    column = pa.chunked_array([array[:3], array[3:3], array[3:70], array[70:]])
    moved = gf.to_device(pa.table({"before": column, "x": column, "text": ["a"] * 100}), device)
    np.testing.assert_array_equal(gf.to_host(moved["x"].to_tensor()), numbers, strict=True)
    np.testing.assert_array_equal(gf.to_host(moved[2:75]["x"].to_tensor()), numbers[2:75], strict=True)
    assert gf.to_host(moved[5:5]["x"].to_tensor()).shape == (0,)


def test_fixed_size_lists_add_axes(device):
    numbers = np.arange(30, dtype="f4")
    lists = pa.FixedSizeListArray.from_arrays(pa.FixedSizeListArray.from_arrays(numbers, 3), 2)
    moved = gf.to_device(pa.chunked_array([lists[:2], lists[2:]]), device)
    np.testing.assert_array_equal(gf.to_host(moved[1:4].to_tensor()), numbers.reshape(5, 2, 3)[1:4])


def test_fixed_size_binary_gives_rows_of_bytes(device):
    column = pa.chunked_array([pa.array([b"a" * 16], pa.uuid()), pa.array([b"b" * 16], pa.uuid())])
    expected = np.array([[97] * 16, [98] * 16], "u1")
    np.testing.assert_array_equal(gf.to_host(gf.to_device(column, device).to_tensor()), expected, strict=True)


def test_decimals_are_unscaled_and_only_on_request(device):
    prices = [Decimal("1.25"), Decimal("-0.01")]
    assert gf.to_host(gf.to_device(pa.array(prices, pa.decimal64(9, 2)), device).values).tolist() == [125, -1]
    wide = gf.to_device(pa.array(prices, pa.decimal128(9, 2)), device)
    assert gf.to_host(wide.values).tolist() == [[125, 0], [-1, -1]]
    with pytest.raises(gf.UnsupportedError, match="scale.*values"):
        wide.to_tensor()


def test_nulls_are_refused_at_any_level(device):
    column = gf.to_device(pa.table({"x": [1, None, 3, 4]}), device)["x"]
    lists = gf.to_device(pa.array([[1, 2], [None, 4], [5, 6]], pa.list_(pa.int8(), 2)), device)
    for refused in [column, column[1:], lists, lists[1:]]:
        with pytest.raises(gf.InvalidArgumentError, match="1 null.*values"):
            refused.to_tensor()
    assert gf.to_host(column.values)[[0, 2, 3]].tolist() == [1, 3, 4]
    assert gf.to_host(column[2:].to_tensor()).tolist() == [3, 4]
    assert gf.to_host(lists[2:].to_tensor()).tolist() == [[5, 6]]


@pytest.mark.parametrize(
    ("array", "reason"),
    [(pa.array([True]), "bits"), (pa.array([1]).dictionary_encode(), "encoded"), (pa.array(["a"]), "no fixed width")],
    ids=["bool", "dictionary", "string"],
)
def test_other_types_are_refused(device, array, reason):
    with pytest.raises(gf.UnsupportedError, match=f"column 'x'.*{reason}"):
        _ = gf.to_device(pa.table({"x": array}), device)["x"].values


def test_views_of_a_table_share_its_memory():
    table = gf.to_device(pa.table({"a": [1, 2, 3], "b": [4, 5, 6]}), "cpu")
    assert np.shares_memory(np.from_dlpack(table.select(["b"])[1:]["b"]), np.from_dlpack(table["b"]))
