"""Random Arrow types, and arrays of them that are valid but untidy: offset at each level, scattered and shared."""

import itertools
import struct
from decimal import Decimal

import numpy as np
import pyarrow as pa
from hypothesis import strategies as st

INTEGERS = [pa.int8(), pa.uint8(), pa.int16(), pa.uint16(), pa.int32(), pa.uint32(), pa.int64(), pa.uint64()]
VIEWS = [pa.string_view(), pa.binary_view()]
STRINGS = [pa.string(), pa.large_string(), pa.binary(), pa.large_binary()]
NUMBERS = [*INTEGERS, pa.float16(), pa.float32(), pa.float64()]
TIMES = [pa.date32(), pa.time32("ms"), pa.time64("us"), pa.timestamp("us", "UTC"), pa.duration("s")]
DECIMALS = [pa.decimal32(5, 2), pa.decimal64(12, 2), pa.decimal128(20, 2), pa.decimal256(50, 2)]
OTHERS = [pa.null(), pa.binary(3), pa.binary(0), pa.month_day_nano_interval(), pa.uuid()]


def union_of(mode, kinds):
    return pa.union([pa.field(f"u{i}", kind) for i, kind in enumerate(kinds)], mode, [7, 0, 127][: len(kinds)])


def nest(inner):
    encodable = inner.filter(lambda kind: not pa.types.is_dictionary(kind) and not pa.types.is_run_end_encoded(kind))
    return st.one_of(
        st.builds(lambda make, kind: make(kind), st.sampled_from([pa.list_, pa.large_list]), inner),
        st.builds(lambda make, kind: make(kind), st.sampled_from([pa.list_view, pa.large_list_view]), inner),
        st.builds(pa.list_, inner, st.integers(0, 3)),
        st.builds(pa.map_, st.sampled_from([pa.string(), pa.int16()]), inner),
        st.lists(inner, max_size=3).map(lambda kinds: pa.struct([(f"f{i}", kind) for i, kind in enumerate(kinds)])),
        st.builds(union_of, st.sampled_from(["sparse", "dense"]), st.lists(inner, min_size=1, max_size=3)),
        st.builds(pa.run_end_encoded, st.sampled_from([pa.int16(), pa.int32(), pa.int64()]), encodable),
        st.builds(pa.dictionary, st.sampled_from(INTEGERS), encodable.filter(lambda kind: kind != pa.uuid())),
    )


LEAVES = st.one_of(map(st.sampled_from, [NUMBERS, STRINGS, VIEWS, [pa.bool_()], TIMES + DECIMALS, OTHERS]))
TYPES = st.recursive(LEAVES, nest, max_leaves=4)


def buffer(values, dtype):
    return pa.py_buffer(np.asarray(values, dtype=dtype).tobytes())


def bitmap(flags):
    return pa.py_buffer(np.packbits(flags, bitorder="little").tobytes())


def random_array(rng, kind, length, nulls=True):
    before, after = rng.integers(0, 12, 2) * (rng.random() < 0.6)
    return unsliced(rng, kind, int(before + length + after), nulls).slice(before, length)


def text(rng, length):
    return bytes(rng.integers(97, 100, length, dtype=np.uint8))


def leaf_buffers(rng, kind, rows, valid):
    if kind == pa.bool_():
        return [bitmap(rng.random(rows) < 0.5)]
    if kind in STRINGS:
        offsets = np.cumsum(rng.integers(0, 5, rows + 1))
        return [buffer(offsets, "i8" if "large" in str(kind) else "i4"), pa.py_buffer(text(rng, offsets[-1]))]
    if kind in VIEWS:
        data = [text(rng, rng.integers(30, 400)) for _ in range(rng.integers(1, 4))]
        views = b"".join(random_view(rng, data) if valid[row] else b"\x7f" * 16 for row in range(rows))
        return [pa.py_buffer(views), *map(pa.py_buffer, data)]
    if kind in DECIMALS:
        return pa.array([Decimal(int(n)) / 100 for n in rng.integers(-999, 999, rows)], kind).buffers()[1:]
    if kind in NUMBERS:
        return [buffer(rng.integers(0, 100, rows), kind.to_pandas_dtype())]
    if kind in TIMES:
        return [buffer(rng.integers(0, 1000, rows), f"i{kind.byte_width}")]
    return [pa.py_buffer(text(rng, rows * kind.byte_width))]


def random_view(rng, data):
    length = int(rng.integers(0, 30))
    if length <= 12:
        return struct.pack("<i12s", length, text(rng, length))
    index = rng.integers(len(data))
    start = rng.integers(len(data[index]) - length)
    return struct.pack("<i4sii", length, data[index][start : start + 4], index, start)


def random_union(rng, kind, rows):
    chosen = rng.integers(0, kind.num_fields, rows)
    buffers = [None, buffer(np.array(kind.type_codes)[chosen], "i1")]
    lengths = [rows] * kind.num_fields
    if kind.mode == "dense":
        offsets = np.zeros(rows, "i4")
        for child in range(kind.num_fields):
            offsets[chosen == child] = np.cumsum(rng.integers(0, 3, np.sum(chosen == child)))
            lengths[child] = int(offsets[chosen == child].max(initial=0)) + 1
        buffers.append(buffer(offsets, "i4"))
    children = [random_array(rng, field.type, length) for field, length in zip(kind, lengths, strict=True)]
    return pa.Array.from_buffers(kind, rows, buffers, children=children)


def nested_parts(rng, kind, rows):
    """The buffers after the validity, and the children."""
    if pa.types.is_struct(kind):
        return [], [random_array(rng, field.type, rows) for field in kind]
    if pa.types.is_fixed_size_list(kind):
        return [], [random_array(rng, kind.value_type, rows * kind.list_size)]
    width = "i8" if str(kind).startswith("large") else "i4"
    if pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind):
        buffers = [buffer(rng.integers(0, 2 * rows + 1, rows), width), buffer(rng.integers(0, 3, rows), width)]
        return buffers, [random_array(rng, kind.value_type, 2 * rows + 2)]
    offsets = np.cumsum(rng.integers(0, 3, rows + 1))
    count = int(offsets[-1])
    if pa.types.is_map(kind):
        pair = [random_array(rng, kind.key_type, count, nulls=False), random_array(rng, kind.item_type, count)]
        return [buffer(offsets, width)], [pa.Array.from_buffers(kind.field(0).type, count, [None], children=pair)]
    return [buffer(offsets, width)], [random_array(rng, kind.value_type, count)]


def unsliced(rng, kind, rows, nulls):
    if kind == pa.null():
        return pa.nulls(rows)
    if isinstance(kind, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(kind, unsliced(rng, kind.storage_type, rows, nulls))
    if pa.types.is_union(kind):
        return random_union(rng, kind, rows)
    if pa.types.is_run_end_encoded(kind):
        ends = np.cumsum(rng.integers(1, 4, rows))
        ends = ends[: np.searchsorted(ends, rows) + 1]
        children = [pa.array([0, *ends], kind.run_end_type).slice(1), random_array(rng, kind.value_type, len(ends))]
        return pa.RunEndEncodedArray.from_buffers(kind, rows, [None], children=children)
    valid = rng.random(rows) >= (rng.choice([0, 0, 0.3, 0.3, 0.3, 1]) if nulls else 0)
    validity = bitmap(valid) if nulls and (not valid.all() or rng.random() < 0.5) else None
    if pa.types.is_dictionary(kind):
        values = random_array(rng, kind.value_type, int(rng.integers(1, 6)))
        indices = buffer(np.where(valid, rng.integers(0, len(values), rows), 99), kind.index_type.to_pandas_dtype())
        return pa.DictionaryArray.from_buffers(kind, rows, [validity, indices], values)
    if kind.num_fields == 0 and not pa.types.is_struct(kind):
        return pa.Array.from_buffers(kind, rows, [validity, *leaf_buffers(rng, kind, rows, valid)])
    buffers, children = nested_parts(rng, kind, rows)
    return pa.Array.from_buffers(kind, rows, [validity, *buffers], children=children)


@st.composite
def batch_lists(draw):
    """Some batches are slices of one array, and so share buffers and dictionaries; the others share nothing."""
    kinds = draw(st.lists(TYPES, min_size=1, max_size=3))
    lengths = draw(st.lists(st.sampled_from([0, 1, 3, 8, 21, 70, 150]), min_size=1, max_size=4))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    schema = pa.schema([(f"c{i}", kind) for i, kind in enumerate(kinds)], metadata={"seen": "yes"})
    shared = [random_array(rng, kind, sum(lengths)) for kind in kinds]
    batches = []
    for end, length in zip(itertools.accumulate(lengths), lengths, strict=True):
        columns = [
            a.slice(end - length, length) if rng.random() < 0.5 else random_array(rng, a.type, length) for a in shared
        ]
        batches.append(pa.RecordBatch.from_arrays(columns, schema=schema))
    return batches


@st.composite
def row_ranges(draw, rows):
    start = draw(st.integers(0, rows))
    return slice(start, draw(st.integers(start, rows)))
