"""Judges tables with pyarrow."""

import pyarrow as pa

import gpuferry as gf


def fetch(data, **options):
    """A Table or Column from any device, as pyarrow's, fully validated."""
    host = gf.to_host(data, **options)
    result = pa.table(host) if isinstance(host, gf.Table) else pa.chunked_array(host)
    result.validate(full=True)
    return result


def assert_same(result, expected):
    if isinstance(expected, pa.RecordBatch):
        expected = pa.Table.from_batches([expected])
    if isinstance(expected, pa.Table):
        assert result.schema.equals(expected.schema, check_metadata=True)
        assert result.num_rows == expected.num_rows
        columns = zip(result.columns, expected.columns, strict=True)
    else:
        columns = [(result, pa.chunked_array([expected]) if isinstance(expected, pa.Array) else expected)]
    for got, wanted in columns:
        assert got.equals(wanted), f"{got}\nis not\n{wanted}"
        assert got.null_count == wanted.null_count
        if str(got.type) not in {"month_interval", "day_time_interval"}:  # pyarrow cannot show their chunks.
            assert all(chunk.offset == 0 for chunk in got.chunks)


def round_trip(source, device, **options):
    """Sends `source` up and down, checks that it is the same, and returns what was on the device."""
    moved = gf.to_device(source, device, **options)
    assert_same(fetch(moved), source)
    return moved


def has_dictionary(kind):
    kind = getattr(kind, "storage_type", kind)
    return pa.types.is_dictionary(kind) or any(has_dictionary(kind.field(i).type) for i in range(kind.num_fields))


def assert_combined(result, expected):
    """Combining may renumber dictionaries, so columns that hold any are compared by their values."""
    assert result.schema.equals(expected.schema, check_metadata=True)
    for got, wanted in zip(result.columns, expected.columns, strict=True):
        assert got.num_chunks == 1
        if has_dictionary(got.type):
            assert got.to_pylist() == wanted.to_pylist()
        else:
            assert_same(got, wanted)


class Capsules:
    """Offers only one of the protocols of `source`, so that gpuferry sees it as anyone's."""

    def __init__(self, source, protocol):
        setattr(self, protocol, getattr(source, protocol))
