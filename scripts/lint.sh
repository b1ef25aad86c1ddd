# ./dev lint

source_folders=(benchmarks cli examples include python scripts src tests)

# on_sources PATTERN COMMAND...: runs it on the files whose extension matches.
on_sources() {
  find "${source_folders[@]}" -type f -regextype posix-extended -regex ".*\\.($1)" -print0 | sort -z | xargs -0 -r "${@:2}"
}

command_lint() {
  no_arguments "$@"
  set_up "core cli python gtest mpi opencl-linking linters" "arrow build lint mpi test"
  # clang-tidy needs a command for each source.
  configure build PYTHON TESTS EXAMPLES BENCHMARKS WERROR -DGPUFERRY_TESTS_UNITY=OFF
  # Some sources include what the build generates.
  compile build gpuferry readings test_programs more_programs

  step clang-format on_sources 'c|cpp|hpp|h|cu|cuh|cl' clang-format-19 --dry-run --Werror
  step "ruff check" .venv/bin/ruff check --quiet .
  step "ruff format" .venv/bin/ruff format --quiet --diff .
  step "mypy on the package" "$python" -m mypy --strict python/gpuferry
  # These use libraries that have no types, or that only a machine with a GPU has.
  step "mypy on the scripts" "$python" -m mypy --strict --ignore-missing-imports benchmarks examples scripts
  step "mypy on the soak" "$python" -m mypy --strict --ignore-missing-imports tests/soak/{soak,trips,footprint}.py
  step shellcheck shellcheck --shell=bash --external-sources --check-sourced dev .ci/run tests/support/*.sh
  step "the order of the layers" "$python" scripts/layers.py --build build
  step "the tests of scripts/" "$python" -m pytest -q tests/scripts
  step clang-tidy "$python" scripts/tidy.py --jobs "$(cores)"
  step "clang-tidy on the fuzz targets" clang-tidy-19 --quiet tests/fuzz/*.cpp -- -std=c++20 -Iinclude -Isrc
  finish_steps
}
