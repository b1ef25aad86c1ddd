"""Runs the built tool: the one that GPUFERRY_CLI names, else build/gpuferry."""

import functools
import json
import os
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROOT = Path(__file__).resolve().parents[2]


class Tool:
    path = Path(os.environ.get("GPUFERRY_CLI", ROOT / "build" / "gpuferry")).resolve()

    def run(self, *words, status=0, env=None, **options):
        """Runs it and checks its exit status, unless `status` is None. Output is bytes."""
        options.setdefault("stdout", subprocess.PIPE)
        result = subprocess.run(
            [self.path, *words],
            stderr=subprocess.PIPE,
            env=os.environ | (env or {}),
            timeout=120,
            check=False,
            **options,
        )
        assert status in (None, result.returncode), result.stderr
        return result

    def text(self, *words, **options):
        return self.run(*words, **options).stdout.decode()

    def json(self, *words, **options):
        return json.loads(self.run(*words, "--json", **options).stdout.decode("ascii"))

    def load(self, file, *words, device="cpu", **options):
        return self.json("load", file, "--device", device, *words, **options)

    def load_error(self, file, *words, **options):
        return self.load(file, *words, status=1, **options)["error"]


@functools.cache
def device_names():
    if chosen := os.environ.get("GPUFERRY_TEST_DEVICES"):
        return chosen.split(",")
    return [device["name"] for device in Tool().json("devices")["devices"]]


def pytest_generate_tests(metafunc):
    if "device_name" in metafunc.fixturenames:
        metafunc.parametrize("device_name", device_names())


@pytest.fixture
def tool():
    return Tool()


@pytest.fixture
def sample():
    """Two chunks whose dictionaries differ, with nulls, nesting and metadata."""
    batches = [
        pa.record_batch(
            {
                "id": pa.array(range(first, first + 3), pa.int64()),
                "price": [1.5, None, -0.0],
                "city": pa.array(cities).dictionary_encode(),
                "tags": [["a", None], [], None],
            }
        )
        for first, cities in [(0, ["Oslo", None, "Lima"]), (3, ["Pune", "Oslo", "Pune"])]
    ]
    return pa.Table.from_batches(batches).replace_schema_metadata({"origin": "test"})


@pytest.fixture
def save(tmp_path):
    """Writes a table as "parquet", "file" or "stream", under a name that gives no hint."""

    def write(table, kind="stream", name="input", **options):
        path = tmp_path / name
        if kind == "parquet":
            pq.write_table(table, path, row_group_size=3, **options)
        else:
            new = pa.ipc.new_file if kind == "file" else pa.ipc.new_stream
            settings = pa.ipc.IpcWriteOptions(unify_dictionaries=kind == "file", **options)
            with new(path, table.schema, options=settings) as writer:
                writer.write_table(table)
        return path

    return write
