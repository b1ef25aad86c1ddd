"""Measures gpuferry beside the link, the CUDA runtime and PyTorch, and says which targets it meets."""

import argparse
import dataclasses
import importlib.util
import json
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from targets import MIB, Row, with_ceilings

import gpuferry as gf

HERE = Path(__file__).resolve().parent
NATIVE = ["large", "sizes", "columns", "tables", "pinning", "cores"]
NATIVE += ["bridges", "prepared", "estimates"]
NATIVE += ["kernels", "calls", "call-soak", "channels", "channel-soak", "join"]
NATIVE += ["io", "arrow", "mpi", "programs"]
WITH_TORCH = ["first", "strided", "arrays", "lineitem", "footprint", "prefetch", "matrix"]
STORE = ["store-get", "store-soak"]
COMPRESSION = ["compress", "compress-random", "compress-cores", "compress-table", "conversions", "beside", "peers"]


def run(*command: object, cores: int | None = None) -> list[str]:
    allowed = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, allowed[:cores])
    try:
        done = subprocess.run([str(word) for word in command], stdout=subprocess.PIPE, text=True, check=False)
    finally:
        os.sched_setaffinity(0, allowed)
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed with status {done.returncode}")
    return done.stdout.splitlines()


def run_python(*arguments: object) -> list[str]:
    return run(sys.executable, HERE / "python_suites.py", *arguments)


def find_lineitem(given: Path | None, build: Path) -> Path | None:
    if given is not None:
        return given
    path = build / "tpch-1" / "lineitem.parquet"
    generator = shutil.which(
        "tpchgen-cli", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    )
    if not path.exists() and generator is not None:
        run(generator, "parquet", "--scale-factor=1", "--tables=lineitem", f"--output-dir={path.parent}")
    return path if path.exists() else None


def measure_compression(suite: str, options: argparse.Namespace) -> list[Row]:
    native = options.build / "gpuferry_benchmarks"
    script = HERE / "compression_suites.py"
    lines = []
    if suite == "compress-cores":
        runs = ((cores, run(native, "compress-few", cores=cores)) for cores in (1, 2, 4))
        return [Row(**json.loads(line), cores=cores) for cores, output in runs for line in output]
    if suite in ("compress", "compress-random"):
        lines = run(native, suite)
    elif not all(map(importlib.util.find_spec, ("torch", "cupy", "jax") if suite == "peers" else ("torch",))):
        print(f"skipped {suite}: its peers are not installed")
    elif suite != "compress-table":
        lines = run(sys.executable, script, suite)
    elif path := find_lineitem(options.lineitem, options.build):
        lines = run(sys.executable, script, "table", path) + run(native, "read")
    else:
        print(f"skipped {suite}: give --lineitem FILE, or install tpchgen-cli")
    return with_ceilings([Row(**json.loads(line)) for line in lines])


def measure(suite: str, options: argparse.Namespace) -> Iterator[Row]:
    native = options.build / "gpuferry_benchmarks"
    lines = []
    if suite in COMPRESSION:
        yield from measure_compression(suite, options)
    elif suite == "cores":
        for cores in (1, 2):
            yield from (Row(**json.loads(line), cores=cores) for line in run(native, "few-sizes", cores=cores))
    elif suite in STORE:
        lines = run(sys.executable, HERE / "store_suites.py", suite.removeprefix("store-"))
    elif suite == "scaling":
        lines = run(sys.executable, HERE / "scaling_suite.py")
    elif suite == "arrow":
        if (program := options.build / "gpuferry_arrow_benchmarks").exists():
            lines = run(program)
        else:
            print("skipped arrow: this build has no Arrow C++")
    elif suite == "mpi":
        if shutil.which("mpirun") and all(map(importlib.util.find_spec, ("mpi4py", "cupy", "gpuferry._mpi"))):
            lines = run("mpirun", "-n", 2, "--bind-to", "none", sys.executable, HERE / "mpi_suite.py")
        else:
            print("skipped mpi: it needs mpirun, mpi4py, CuPy and a build with MPI")
    elif suite == "programs":
        lines = run(options.build / "gpuferry_program_benchmarks")
        if importlib.util.find_spec("cupy"):
            lines += run(
                sys.executable, HERE / "programs_cupy.py", options.build / "benchmarks/libmeasured_programs.so"
            )
        else:
            print("skipped programs beside CuPy: it is not installed")
    elif suite in NATIVE:
        lines = run(native, suite)
    elif importlib.util.find_spec("torch") is None:
        print(f"skipped {suite}: PyTorch is not installed")
    elif suite == "first":
        for direction in ("up", "down"):
            ours, theirs = (
                statistics.median(float(run_python(suite, library, direction)[0]) for _ in range(3))
                for library in ("gpuferry", "torch")
            )
            yield Row(f"first {direction}", 1024 * MIB, ours, "PyTorch", theirs)
    elif suite == "footprint":
        facts = json.loads(run_python(suite)[0])
        print(f"staging memory: {facts['staging_bytes'] // MIB} MiB")
        print(f"CPU time in an idle second: {facts['idle_cpu_seconds']:.6f} s")
    elif suite != "lineitem":
        lines = run_python(suite)
    elif path := find_lineitem(options.lineitem, options.build):
        lines = run_python(suite, path)
    else:
        print("skipped lineitem: give --lineitem FILE, or install tpchgen-cli")
    yield from (Row(**json.loads(line)) for line in lines)


def describe(row: Row) -> str:
    unit, name = (MIB, "MiB") if row.bytes >= MIB else (1024, "KiB") if row.bytes >= 1024 else (1, "B")
    work = row.work + (f", {row.cores} core{'s' if row.cores > 1 else ''}" if row.cores else "")
    verdict = "" if row.target is None else f" (needs {row.target:.2f}{', MISSED' if row.is_missed else ''})"
    return (
        f"{work:<46}{row.bytes / unit:>6.0f} {name:<3}"
        f"{row.seconds * 1e6:>10.1f} us{row.bytes / row.seconds / 1e9:>6.1f} GB/s"
        f"{row.ratio:>6.2f} x {row.peer}{verdict}"
    )


def main() -> int:
    suites = [*NATIVE, *WITH_TORCH, *STORE, *COMPRESSION, "scaling"]
    parser = argparse.ArgumentParser(description=__doc__, epilog="Exits 1 if a target is missed.")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(suites)}; all by default")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows to FILE")
    parser.add_argument("--lineitem", type=Path, metavar="FILE", help="TPC-H lineitem as Parquet, scale 1 or more")
    parser.add_argument("--build", type=Path, default=HERE.parent / "build", metavar="DIR", help="the build folder")
    options = parser.parse_args()
    if unknown := [suite for suite in options.suites if suite not in suites]:
        parser.error(f"no suite is named {unknown[0]}")
    try:
        gpu = gf.Device("cuda")
    except gf.Error as error:
        sys.exit(f"these benchmarks need CUDA, and {error}. `gpuferry bench` measures any device.")

    machine = {
        "gpu": gpu.model,
        "driver": gpu.driver,
        "cpu": gf.Device("cpu").model,
        "cores": len(os.sched_getaffinity(0)),
    }
    print(", ".join(f"{key}: {value}" for key, value in machine.items()))
    rows = []
    for suite in options.suites or suites:
        for row in measure(suite, options):
            print(describe(row), flush=True)
            rows.append(row)
    if options.json:
        options.json.write_text(
            json.dumps({"machine": machine, "rows": [dataclasses.asdict(row) for row in rows]}, indent=1)
        )
    return 1 if any(row.is_missed for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
