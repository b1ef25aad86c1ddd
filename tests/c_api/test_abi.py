"""The C headers as other languages and other headers meet them. CTest runs the tests that are written in C."""

import ctypes
import re
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
INCLUDE = ROOT / "include"
HEADERS = sorted((INCLUDE / "gpuferry" / "c").glob("*.h"))
LIBRARY = ROOT / "build" / "lib" / "libgpuferry.so"

CODE = re.sub(r"/\*.*?\*/", "", "".join(header.read_text() for header in HEADERS), flags=re.DOTALL)
FUNCTIONS = {
    name: (result.strip(), [] if parameters == "void" else [" ".join(p.split()) for p in parameters.split(",")])
    for result, name, parameters in re.findall(r"GPUFERRY_API\s+([^(]*?)(\w+)\(([^)]*)\);", CODE)
}
NUMBERS = {
    "double": ctypes.c_double,
    "int32_t": ctypes.c_int32,
    "int64_t": ctypes.c_int64,
    "uint32_t": ctypes.c_uint32,
    "uint64_t": ctypes.c_uint64,
    "gpuferry_dtype": ctypes.c_uint32,
    "gpuferry_status": ctypes.c_int32,
}


def type_of(parameter):
    """Fails for a struct by value, which Haskell cannot pass, and for a type without a fixed width."""
    kind = parameter.split()[0]
    return ctypes.c_void_p if "*" in parameter or kind.endswith("_callback") else NUMBERS[kind]


def check_c(source, *flags, compiler=("cc", "-x", "c", "-std=c99")):
    command = [*compiler, "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", f"-I{INCLUDE}", *flags, "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_the_exported_functions_are_the_declared_ones():
    listing = subprocess.run(["nm", "-D", "--defined-only", LIBRARY], capture_output=True, text=True, check=True)
    assert set(re.findall(r" T (gpuferry_\w+)", listing.stdout)) == set(FUNCTIONS)


def test_exit_destroys_nothing_that_a_call_on_another_thread_may_use():
    objects = list((ROOT / "build" / "src").rglob("*.o"))
    if not objects:
        pytest.skip("the build's object files are gone")
    listing = subprocess.run(["nm", "-A", "-u", *objects], capture_output=True, text=True, check=True)
    assert re.findall(r".* __cxa_atexit", listing.stdout) == [], "a static has a destructor: make it with new"


def test_each_function_is_in_the_reference_and_is_tested():
    reference = (ROOT / "docs" / "reference" / "c.md").read_text()
    assert {name for name in FUNCTIONS if f"{name}(" not in reference} == set(), "run python -m scripts.reference"
    tests = "".join(path.read_text() for path in HERE.glob("*.c"))
    of_programs = (INCLUDE / "gpuferry" / "c" / "program.h").read_text()
    assert {name for name in FUNCTIONS if f"{name}(" not in tests + of_programs} == set()


def test_each_object_that_is_given_out_has_its_destroy():
    given = {
        kind for _, parameters in FUNCTIONS.values() for kind in re.findall(r"(gpuferry_\w+)\*\*", str(parameters))
    }
    assert {f"{kind}_destroy" for kind in given} == {name for name in FUNCTIONS if name.endswith("_destroy")}


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name != "gpuferry_error_set"])
def test_zeros_for_all_arguments_are_an_error_and_no_crash(name):
    library = ctypes.CDLL(LIBRARY)
    library.gpuferry_error_message.restype = ctypes.c_char_p
    result, parameters = FUNCTIONS[name]
    function = getattr(library, name)
    function.restype = {"void": None, "const char*": ctypes.c_char_p, "gpuferry_status": ctypes.c_int32}[result]
    library.gpuferry_error_set(1, b"earlier")
    returned = function(*(type_of(parameter)() for parameter in parameters))
    message = library.gpuferry_error_message().decode()
    if result == "gpuferry_status":
        assert (returned, message.split(":")[0]) == (1, name), message
    else:
        assert message == "earlier"


def test_the_layout_of_each_struct_is_fixed():
    """A struct may only gain fields at its end. Its line in src/c_api/first_sizes.hpp then stays as it is."""
    sizes = {
        "adopt_options": 40, "argument": 32, "array": 96, "batch_info": 24, "bytes": 16, "codec_info": 32,
        "connect_options": 16, "data_info": 40, "device_info": 72, "explanation": 32, "hop_info": 48,
        "kernel_info": 32, "kernel_options": 32, "launch": 72, "live_options": 56, "memory_options": 16,
        "memory_stats": 56, "native": 32, "object_info": 48, "parameter": 48, "receipt_info": 64, "serve_options": 24,
        "store_info": 48, "tensor_info": 72, "transfer_options": 32,
    }  # fmt: skip
    assert set(re.findall(r"typedef struct gpuferry_(\w+) \{", CODE)) == set(sizes)
    pinned = dict(re.findall(r"kFirstSize<gpuferry_(\w+)> = (\d+);", (ROOT / "src/c_api/first_sizes.hpp").read_text()))
    assert set(pinned) == set(re.findall(r"typedef struct gpuferry_(\w+) \{\s*uint32_t struct_size;", CODE))
    assert all(int(size) <= sizes[name] for name, size in pinned.items())
    assert not re.search(r"\w\s*:\s*\d+;|\bunion\b|\b(int|long|bool|size_t)\b", CODE)
    checks = "".join(f"typedef char {name}[sizeof(gpuferry_{name}) == {n} ? 1 : -1];\n" for name, n in sizes.items())
    # Padding could not become a field later, since older callers leave it undefined. Arrow's structs have some.
    start = '#include <gpuferry/arrow_abi.h>\n#pragma GCC diagnostic error "-Wpadded"\n#include <gpuferry/gpuferry.h>\n'
    check_c(start + checks)


def test_each_header_stands_alone_and_is_in_the_whole():
    for header in HEADERS:
        check_c(f"#include <gpuferry/c/{header.name}>\n", "-Wstrict-prototypes")
        assert f"gpuferry/c/{header.name}" in (INCLUDE / "gpuferry" / "gpuferry.h").read_text()


def find_header(name):
    folders = [Path("/usr/include"), Path("/usr/local/cuda/include")]
    if nvcc := shutil.which("nvcc"):
        folders.append(Path(nvcc).resolve().parents[1] / "include")
    if name.startswith("arrow/"):
        folders.append(Path(pytest.importorskip("pyarrow").get_include()))
    return next((folder for folder in folders if (folder / name).exists()), None) or pytest.skip(f"no {name}")


@pytest.mark.parametrize("name", ["arrow/c/abi.h", "arrow/c/dlpack_abi.h", "cuda.h", "cuda_runtime_api.h", "CL/cl.h"])
@pytest.mark.parametrize(
    "compiler", [("cc", "-x", "c", "-std=c99"), ("c++", "-x", "c++", "-std=c++11")], ids=["c", "c++"]
)
def test_it_stands_before_or_after_another_librarys_header(name, compiler):
    uses = {
        "arrow/c/abi.h": "int use(struct ArrowArrayStream* s) { return gpuferry_arrow_import_stream(s, 0); }",
        "arrow/c/dlpack_abi.h": "int use(DLManagedTensor* t) { return gpuferry_dlpack_import_legacy(t, 0); }",
        "cuda.h": "int use(CUcontext c, CUstream s) { return gpuferry_context_adopt_cuda(c, s, 0); }",
        "cuda_runtime_api.h": "int use(cudaStream_t s) { return gpuferry_context_create_on_stream(0, s, 0); }",
        "CL/cl.h": "int use(cl_context c, cl_device_id d) { return gpuferry_context_adopt_opencl(c, d, 0, 0); }",
    }
    flags = ("-isystem", find_header(name), "-DCL_TARGET_OPENCL_VERSION=120")
    flags = flags[2:] if flags[1] == Path("/usr/include") else flags
    for order in ((name, "gpuferry/gpuferry.h"), ("gpuferry/gpuferry.h", name)):
        check_c("".join(f"#include <{each}>\n" for each in order) + uses[name] + "\n", *flags, compiler=compiler)
