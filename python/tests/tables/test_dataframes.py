"""What pandas, Polars and DuckDB hand over goes in as it is, and they take back what comes down."""

import datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from arrow_checks import assert_same, fetch

import gpuferry as gf


def test_pandas(device):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(
        {
            "number": [1.5, None, 3.0],
            "count": pd.array([1, None, 3], "Int32"),
            "word": ["a", None, "ccc"],
            "size": pd.Categorical(["s", "l", "s"], ["s", "m", "l"], ordered=True),
            "when": pd.date_range("2020-01-01", periods=3, tz="UTC"),
        },
        index=pd.Index([7, 8, 10], name="key"),
    )
    pd.testing.assert_frame_equal(fetch(gf.to_device(frame, device)).to_pandas(), frame)


def test_polars(device):
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame(
        {
            "text": ["short", None, "a value that is too long to be inline"],
            "kind": pl.Series(["a", "b", "a"], dtype=pl.Categorical),
            "level": pl.Series(["hi", None, "lo"], dtype=pl.Enum(["lo", "hi"])),
            "list": [["x" * 20], None, []],
            "pair": pl.Series([[1, 2], [3, 4], None], dtype=pl.Array(pl.Int8, 2)),
            "point": [{"x": 1, "y": None}, None, {"x": 2, "y": "z"}],
            "price": [Decimal("1.5"), None, Decimal("2.5")],
            "huge": pl.Series([2**100, None, -1], dtype=pl.Int128),
            "day": [datetime.date(2020, 1, 1), None, None],
            "nothing": [None, None, None],
        }
    )
    for source in [frame, frame[1:], pl.concat([frame, frame[2:]], rechunk=False)]:
        for combine in [False, True]:
            result = pl.DataFrame(gf.to_host(gf.to_device(source, device, combine=combine)))
            assert result.schema == source.schema
            assert result.equals(source)
    assert pl.Series(gf.to_host(gf.to_device(frame["text"], device))).equals(frame["text"], check_names=True)


def test_duckdb(device):
    duckdb = pytest.importorskip("duckdb")
    query = """
        select i, i::varchar || repeat('x', i % 20) as text, [i, null] as list, {'a': i % 2 = 0} as point,
               map {'k': i} as lookup, (i / 4)::decimal(9, 2) as price, to_days(i::int) as span,
               (['lo', 'hi'][i % 2 + 1])::enum('lo', 'hi') as level, null as nothing,
               union_value(n := i)::union(n bigint, s varchar) as either
        from range(3000) as rows(i) order by i
    """
    with duckdb.connect(config={"threads": 1}) as connection:
        moved = gf.to_device(connection.sql(query), device)
        assert_same(fetch(moved), pa.table(connection.sql(query)))
        connection.register("ferried", gf.to_host(moved))
        columns = "i, text, list, point, lookup, price, span, level, either"
        assert (
            connection.sql(f"select {columns} from ferried").fetchall()
            == connection.sql(query).select(columns).fetchall()
        )
