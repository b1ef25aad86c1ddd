import shutil
import subprocess

import numpy as np
import pyarrow as pa
import pytest

import gpuferry as gf

SOURCE = """#include <gpuferry/kernel/appender.h>
typedef struct { gf_u8 small; gf_i64 large; } Pair;
GF_KERNEL void emit(GF_HANDLE(gf_appender, pairs), GF_HANDLE(gf_appender, numbers), GF_HANDLE(gf_appender, words)) {
  const Pair pair = {(gf_u8)gf_thread_id(), -(gf_i64)gf_thread_id()};
  gf_push(pairs, &pair);
  gf_push(numbers, &pair.large);
  gf_push_bytes(words, "a\\0c", pair.small % 4);
}"""
PAIR = [("small", "u1"), ("large", "i8")]


def appenders(device):
    return gf.Appender(PAIR, 8, device), gf.Appender("int64", 8, device), gf.Appender(bytes, 128, device)


def check(pairs, numbers, words):
    assert sorted(pairs.records().tolist()) == [(i, -i) for i in range(8)]
    assert pa.table(pairs.table()).sort_by("small")["large"].to_pylist() == [-i for i in range(8)]
    assert (pairs.tensor().shape, numbers.tensor().shape, numbers.tensor().dtype) == ((8, 16), (8,), "int64")
    assert sorted(numbers.records()) == list(range(-7, 1))
    assert sorted(words.records()) == sorted([b"", b"a", b"a\0", b"a\0c"] * 2)


def test_records_numbers_and_strings(accelerator):
    emit = gf.Kernel(SOURCE, "emit", accelerator)
    pairs, *others = outputs = appenders(accelerator)
    assert (pairs.records().shape, pairs.records().dtype) == ((0,), np.dtype(PAIR, align=True))
    emit.launch(*outputs, threads=8)
    check(*outputs)
    emit.launch(*outputs, threads=3)
    with pytest.raises(gf.OutOfMemoryError, match="capacity of 11 records, and it has 8"):
        pairs.records()
    pairs.clear(pairs.needed())
    assert (pairs.capacity, pairs.needed()) == (11, 0)

    packed = gf.Appender(np.dtype(PAIR), 8, accelerator)
    emit.launch(packed, *others, threads=1)
    with pytest.raises(gf.InvalidArgumentError, match="records of 9 bytes, and a kernel pushed records of 16"):
        packed.records()


def test_in_a_raw_kernel_of_cupy(cuda):
    cupy = pytest.importorskip("cupy")
    emit = cupy.RawKernel(SOURCE, "emit", options=("-std=c++17", f"-I{gf.get_include()}"))
    outputs = appenders(cuda)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        emit((1,), (8,), tuple(output.writer(stream) for output in outputs))
        check(*outputs)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="no nvcc")
def test_nvcc_compiles_the_headers(tmp_path):
    (tmp_path / "emit.cu").write_text(SOURCE)
    command = ["nvcc", "-std=c++17", "--Werror=all-warnings", "-ptx", f"-I{gf.get_include()}", "emit.cu"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=120)
    assert ".entry emit(" in (tmp_path / "emit.ptx").read_text()
