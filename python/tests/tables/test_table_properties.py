import pyarrow as pa
from arrow_checks import Capsules, assert_combined, assert_same, fetch
from hypothesis import given
from hypothesis import strategies as st
from random_arrow import batch_lists, row_ranges

import gpuferry as gf


def send(batches, device, **options):
    """The expected table, and the same on the device. A reader keeps empty batches, which a pyarrow table skips."""
    expected = pa.Table.from_batches(batches)
    expected.validate(full=True)
    return expected, gf.to_device(pa.RecordBatchReader.from_batches(expected.schema, batches), device, **options)


@given(batches=batch_lists())
def test_any_table_comes_back_equal(device, batches):
    expected, moved = send(batches, device)
    assert moved.num_batches == len(batches)
    assert_same(fetch(moved), expected)
    assert gf.to_host(moved).receipt.bytes == moved.receipt.bytes
    assert gf.to_device(moved, device).receipt.bytes == moved.receipt.bytes


@given(batches=batch_lists(), data=st.data())
def test_any_slice_on_the_device_comes_back_equal(device, batches, data):
    expected, moved = send(batches, device)
    rows = data.draw(row_ranges(expected.num_rows))
    assert_same(fetch(moved[rows]), expected[rows])
    assert_same(fetch(gf.to_device(moved[rows], device, copy=True)), expected[rows])
    assert_same(fetch(moved[0][rows]), expected[0][rows])
    assert moved[rows][0].null_count == expected[rows][0].null_count
    in_place = pa.table(gf.to_host(moved)[rows])
    in_place.validate(full=True)
    assert in_place.equals(expected[rows])


@given(batches=batch_lists(), data=st.data())
def test_any_slice_survives_the_device_interface(device, batches, data):
    expected, moved = send(batches, device)
    rows = data.draw(row_ranges(expected.num_rows))
    foreign = Capsules(moved[rows], "__arrow_c_device_stream__")
    assert_same(fetch(foreign), expected[rows])
    assert_same(fetch(gf.to_device(foreign, device, copy=True)), expected[rows])


@given(batches=batch_lists(), data=st.data())
def test_any_table_combines(device, batches, data):
    expected, combined = send(batches, device, combine=True)
    assert combined.num_batches == 1
    assert_combined(fetch(combined), expected)
    rows = data.draw(row_ranges(expected.num_rows))
    _, moved = send(batches, device)
    assert_combined(fetch(gf.to_device(moved[rows], device, combine=True)), expected[rows])
