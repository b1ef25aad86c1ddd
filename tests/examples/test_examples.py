"""The examples work, and the README shows them as they are. CTest runs the C++ one."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_python_example_passes_its_own_checks(example):
    result = subprocess.run([sys.executable, example], capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 0, result.stderr
    assert result.stdout


@pytest.mark.parametrize(("language", "pattern"), [("python", "*.py"), ("cpp", "*.cpp")])
def test_readme_snippets_come_from_the_examples(language, pattern):
    snippets = re.findall(rf"```{language}\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert snippets
    for snippet in snippets:
        assert any(snippet in path.read_text() for path in EXAMPLES.glob(pattern)), snippet
