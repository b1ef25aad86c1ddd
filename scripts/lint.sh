# ./dev lint

source_folders=(benchmarks cli examples include python scripts src tests)

# on_sources PATTERN COMMAND...: runs it on the files whose extension matches.
on_sources() {
  find "${source_folders[@]}" -type f -regextype posix-extended -regex ".*\\.($1)" -print0 | sort -z | xargs -0 -r "${@:2}"
}

tidy() {
  local file files=()
  while read -r file; do
    if grep -qF "/$file\"" build/compile_commands.json; then
      files+=("$file")
    else
      say "clang-tidy leaves out $file, which this machine's build does not compile"
    fi
  done < <(on_sources cpp printf '%s\n')
  # Each file's findings are printed in one piece, and only if there are any.
  # shellcheck disable=SC2016
  printf '%s\0' "${files[@]}" | xargs -0 -n 1 -P "$(cores)" bash -c \
    'found=$(clang-tidy-19 -p build --quiet --extra-arg=-Wno-unknown-warning-option "$0" 2>&1) || { echo "$found"; exit 1; }'
}

command_lint() {
  no_arguments "$@"
  set_up "core cli python gtest linters" "arrow build lint"
  configure build PYTHON TESTS EXAMPLES BENCHMARKS WERROR
  # Some sources include what the build generates.
  compile build gpuferry

  step clang-format on_sources 'cpp|hpp|h|cu|cuh|cl' clang-format-19 --dry-run --Werror
  step "ruff check" .venv/bin/ruff check --quiet .
  step "ruff format" .venv/bin/ruff format --quiet --diff .
  step "mypy on the package" "$python" -m mypy --strict python/gpuferry
  # These use libraries that have no types, or that only a machine with a GPU has.
  step "mypy on the scripts" "$python" -m mypy --strict --ignore-missing-imports benchmarks examples scripts
  step shellcheck shellcheck --shell=bash --external-sources --check-sourced dev .ci/run
  step clang-tidy tidy
  finish_steps
}
