"""How tables and columns behave as Python objects. tables/ tests what they hold."""

import sys

import numpy as np
import pytest

import gpuferry as gf
from support import assert_same, eventually

pa = pytest.importorskip("pyarrow")

BATCH = pa.record_batch({"id": [1, 2, 3], "name": ["a", None, "ccc"], "price": [0.5, None, 2.5]})
TABLE = pa.Table.from_batches([BATCH, BATCH]).replace_schema_metadata({"origin": "test"})


def back(table):
    return pa.table(gf.to_host(table))


def offering(name, export):
    return type("Producer", (), {name: staticmethod(export)})()


def test_a_table_describes_itself(device):
    table = gf.to_device(TABLE, device)
    assert (len(table), table.num_rows, table.num_columns, table.num_batches) == (6, 6, 3, 2)
    assert table.column_names == table.schema.names == ["id", "name", "price"]
    assert "id" in table
    assert "other" not in table
    assert table.device == device
    assert table.receipt.bytes > 0
    assert repr(table).splitlines()[:2] == [f"Table(rows=6, columns=3, batches=2, device='{device}')", "  id: int64"]
    column = table["name"]
    assert (len(column), column.num_chunks, column.null_count) == (6, 2, 2)
    assert repr(column) == f"Column(type=string, rows=6, chunks=2, device='{device}')"


def test_schema():
    schema = gf.to_host(TABLE).schema
    assert pa.schema(schema).equals(TABLE.schema, check_metadata=True)
    assert (len(schema), schema.metadata, schema.dictionary) == (3, {b"origin": b"test"}, None)
    assert (schema["id"].name, schema[0].format, schema[-3].type_name, schema[0].nullable) == ("id", "l", "int64", True)
    assert schema == gf.to_host(TABLE).schema != schema[0]
    assert repr(schema[0]) == "Schema(id: int64)"


@pytest.mark.parametrize(
    "rows", [slice(1, 5), slice(-2, None), slice(None), slice(4, 2), slice(3, 99), slice(99, None)]
)
def test_slices_are_pythons(device, rows):
    table = gf.to_device(TABLE, device)
    assert back(table[rows]).to_pylist() == TABLE.to_pylist()[rows]
    assert pa.chunked_array(gf.to_host(table["name"][rows])).to_pylist() == TABLE["name"].to_pylist()[rows]


def test_bad_keys():
    table = gf.to_host(TABLE)
    with pytest.raises(KeyError, match="^no column is named 'other'"):
        table["other"]
    with pytest.raises(IndexError, match="-4"):
        table[-4]
    with pytest.raises(gf.InvalidArgumentError, match="step"):
        table[::2]
    with pytest.raises(gf.InvalidArgumentError, match="several"):
        table.select([0, "id"])["id"]
    with pytest.raises(gf.UnsupportedError, match="list of names"):
        table.select("id")
    with pytest.raises(gf.UnsupportedError, match="only slices"):
        table["id"][0]
    with pytest.raises(TypeError):
        np.asarray(table.select(["id"]))


def test_columns_selects_before_moving(device):
    nest = gf.to_device({"a": TABLE, "b": BATCH}, device, columns=iter(["price", 0]))
    assert back(nest["a"]) == TABLE.select(["price", "id"])
    assert nest["b"].column_names == ["price", "id"]
    assert gf.to_device(TABLE, device, columns=["id"]).receipt.bytes == 6 * 8
    assert gf.to_host(nest["a"], columns=["id"]).column_names == ["id"]
    with pytest.raises(gf.NoSuchColumnError, match=r"x\['a'\]: no column is named 'other'"):
        gf.to_device({"a": TABLE}, device, columns=["other"])


@pytest.mark.parametrize("form", ["array", "stream", "device_array", "device_stream"])
def test_each_capsule_goes_out_and_in_once(device, form):
    name = f"__arrow_c_{form}__"
    table = gf.to_device(BATCH, device if "device" in form else "cpu")
    capsules = getattr(table, name)()
    producer = offering(name, lambda: capsules)
    assert back(producer) == pa.table(BATCH)
    with pytest.raises(gf.InvalidDataError, match="already consumed"):
        gf.to_host(producer)
    with pytest.raises(gf.InvalidDataError, match="expected a"):
        gf.to_host(offering(name, BATCH.schema.__arrow_c_schema__))


def test_dropped_capsules_free_their_table(device):
    before = device.memory_stats().in_use, pa.total_allocated_bytes()
    table = gf.to_device(pa.table({"a": pa.array(range(100_000))}), device)
    assert pa.total_allocated_bytes() <= before[1]
    capsules = [table.__arrow_c_device_array__(), table.__arrow_c_device_stream__()]
    del table, capsules
    assert eventually(lambda: device.trim() or device.memory_stats().in_use <= before[0])


def test_device_capsules_refuse_unknown_options():
    table = gf.to_host(BATCH)
    for export in (table.__arrow_c_device_array__, table.__arrow_c_device_stream__):
        assert export(None, later=None)
        with pytest.raises(NotImplementedError, match="later"):
            export(later=1)


def test_the_host_forms_name_to_host_on_a_device(accelerator):
    table = gf.to_device(BATCH, accelerator)
    for export in (table.__arrow_c_stream__, table.__arrow_c_array__, table["id"].__arrow_c_stream__):
        with pytest.raises(gf.InvalidArgumentError, match="to_host"):
            export()


def test_several_batches_do_not_offer_the_array_form():
    table = gf.to_host(TABLE)
    assert not hasattr(table, "__arrow_c_array__")
    with pytest.raises(gf.InvalidArgumentError, match="combine"):
        table.__arrow_c_device_array__()
    assert pa.record_batch(gf.to_host(table, combine=True)).num_rows == 6


def test_a_column_is_a_tensor_unless_it_has_nulls(device):
    table = gf.to_device(TABLE, device)
    expected = np.array([1, 2, 3] * 2)
    assert_same(gf.to_host(table["id"].__dlpack__(max_version=(1, 0))), expected)
    assert_same(gf.to_host(table["id"], np.empty(6, np.int64)), expected)
    assert_same(np.asarray(gf.to_host(table["id"])), expected)
    assert table["price"].values.shape == (6,)
    with pytest.raises(gf.ExportError, match="values"):
        table["price"].__dlpack__(max_version=(1, 0))


def test_a_failing_python_stream_reports_its_error(device):
    def batches():
        yield BATCH
        raise OSError("the disk is on fire")

    with pytest.raises(gf.Error, match="the disk is on fire"):
        gf.to_device(pa.RecordBatchReader.from_batches(BATCH.schema, batches()), device)


def test_pandas_converts_only_the_chosen_columns(device):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"a": [1, 2], "junk": [object(), sys]})
    assert back(gf.to_device(frame, device, columns=["a"])).to_pydict() == {"a": [1, 2]}
    assert isinstance(gf.to_device(frame["a"], device), gf.Column)


def test_polars_both_ways(device):
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame(TABLE)
    assert pl.DataFrame(gf.to_host(gf.to_device(frame, device))).equals(frame)
    host = gf.to_host(gf.to_device(TABLE, device))
    assert pl.DataFrame(host).equals(frame)
    assert pl.Series(host["name"]).to_list() == frame["name"].to_list()


def test_duckdb_both_ways(device):
    duckdb = pytest.importorskip("duckdb")
    host = gf.to_host(gf.to_device(duckdb.sql("select range as n from range(5)"), device))
    for _ in range(2):
        assert duckdb.sql("select sum(n) from host").fetchall() == [(10,)]
    assert host.num_rows == 5
