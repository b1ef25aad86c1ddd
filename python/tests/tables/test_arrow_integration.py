"""Arrow's own integration files, where they lie beside the checkout."""

from pathlib import Path

import pyarrow as pa
import pytest
from arrow_checks import assert_combined, assert_same, fetch, round_trip

import gpuferry as gf

FOLDER = Path(__file__).resolve().parents[4] / "shared" / "data" / "arrow-integration"
FILES = sorted([*FOLDER.glob("*.stream"), *FOLDER.glob("*.arrow_file")])
ABSENT = pytest.param(None, id="none", marks=pytest.mark.skip(reason=f"{FOLDER} is not there"))


@pytest.mark.parametrize("path", [pytest.param(path, id=path.name) for path in FILES] or [ABSENT])
def test_file_comes_back_whole_sliced_and_combined(device, path):
    table = (pa.ipc.open_stream if path.suffix == ".stream" else pa.ipc.open_file)(path).read_all()
    moved = round_trip(table, device)
    assert_combined(fetch(gf.to_device(table, device, combine=True)), table)
    count = table.num_rows
    for rows in [slice(1, count), slice(3, 9), slice(count // 3, count - 2), slice(count // 2, count // 2)]:
        round_trip(table[rows], device)
        assert_same(fetch(moved[rows]), table[rows])
        assert_combined(fetch(moved[rows], combine=True), table[rows])
