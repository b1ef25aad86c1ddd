"""The parts of ./dev's set-up that must ask a Python about itself. Uses the standard library alone."""

import importlib.metadata
import os
import re
import site
import sys
import sysconfig
from pathlib import Path

REQUIREMENTS = Path(__file__).resolve().parent.parent / "requirements"
PROGRAMS = ("ruff", "tpchgen-cli")


def numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)]


def satisfied(requirement: str) -> bool:
    match = re.fullmatch(r"([\w-]+)(?:>=([\d.]+)|==([\d.]+)\.\*)", requirement)
    if match is None:
        sys.exit(f"requirements: write {requirement!r} as name>=1.2 or name==1.2.*")
    name, oldest, series = match.groups()
    try:
        installed = numbers(importlib.metadata.version(name))
    except importlib.metadata.PackageNotFoundError:
        return False
    if oldest:
        return installed >= numbers(oldest)
    return installed[: len(numbers(series))] == numbers(series)


def unmet(*groups: str) -> None:
    """Prints each line of those requirements files that this Python does not satisfy."""
    for group in groups:
        for line in (REQUIREMENTS / f"{group}.txt").read_text().splitlines():
            if line and not line.startswith("#") and not satisfied(line):
                print(line)


def lend(venv: str) -> None:
    """Lets a virtual environment of the same Python version use this Python's packages. Its own come first."""
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": venv}))
    if not packages.is_dir():
        return
    print(f"dev: {sys.executable} has every package needed, so {venv} uses its packages", file=sys.stderr)
    folders = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    folders += [*([site.getusersitepackages()] if site.ENABLE_USER_SITE else []), *site.getsitepackages()]
    # --system-site-packages would skip a Python that is itself a virtual environment.
    lines = [f"import site; site.addsitedir({os.path.abspath(path)!a})\n" for path in folders if os.path.isdir(path)]
    (packages / "lent.pth").write_text("".join(lines))
    for name in PROGRAMS:
        for scheme in (sysconfig.get_default_scheme(), "posix_user"):
            program, alias = Path(sysconfig.get_path("scripts", scheme), name), Path(venv, "bin", name)
            if program.exists() and not os.path.lexists(alias):
                alias.symlink_to(program)


def link(folder: str) -> None:
    """Makes the packages in a folder importable by this Python, ahead of any that it was lent."""
    Path(sysconfig.get_path("purelib"), "gpuferry.pth").write_bytes(os.fsencode(os.path.abspath(folder)) + b"\n")


if __name__ == "__main__":
    action, *arguments = sys.argv[1:]
    if action == "unmet":
        unmet(*arguments)
    else:
        {"lend": lend, "link": link}[action](*arguments)
