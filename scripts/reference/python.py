"""The Python reference: signatures from the package's source and stub, and the extension's own docstrings."""

import ast
import copy
import re
import textwrap
import types
from collections.abc import Iterator
from typing import Any

import gpuferry

from . import ROOT

PACKAGE = ROOT / "python" / "gpuferry"

Definition = ast.FunctionDef | ast.ClassDef

INTRODUCTION = """# Python reference

Every public name of `gpuferry` and `gpuferry.mpi`. The package is typed, so an editor has the parameters' types.
[python.md](../python.md) says which objects the calls take."""


def definitions(body: list[ast.stmt]) -> dict[str, Definition]:
    """Of overloads, the last is the most general."""
    return {node.name: node for node in body if isinstance(node, Definition)}


def module_of(file: str) -> ast.Module:
    return ast.parse((PACKAGE / file).read_text())


def has_decorator(node: Definition, name: str) -> bool:
    return name in map(ast.unparse, node.decorator_list)


def docstring(node: Definition, live: Any) -> str:
    """`live` is the extension's object, for a definition of the stub."""
    if live is None:
        return ast.get_docstring(node) or ""
    if isinstance(live, types.WrapperDescriptorType):  # The interpreter's own words, which vary with its version.
        return ""
    if signatures := getattr(live, "__nb_signature__", None):
        return signatures[0][1] or ""
    return live.__doc__ or ""


def parameters(node: ast.FunctionDef) -> str:
    arguments = copy.deepcopy(node.args)
    arguments.args = [argument for argument in arguments.args if argument.arg != "self"]
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return f"({ast.unparse(arguments)})"


def signature(node: ast.FunctionDef) -> str:
    result = ast.unparse(node.returns).removeprefix("builtins.") if node.returns else "Any"
    is_told = not (result in ("Any", "None") or re.search(r"\b_", result) or has_decorator(node, "overload"))
    if has_decorator(node, "property"):
        return f"{node.name}: {result}" if is_told else node.name
    return node.name + parameters(node) + (f" -> {result}" if is_told else "")


def paragraphs(text: str) -> list[str]:
    """As Markdown. A line such as "timeout: ..." describes an option, and becomes an item."""
    text = re.sub(r"(`[^`]*`)|([<*]|__)", lambda match: match[1] or "\\" + match[2], text)
    text = re.sub(r"(?m)^([a-z_]+(?:, [a-z_]+)*): ", r"\n- `\1`: ", text).replace("\nThe other", "\n\nThe other")
    return [" ".join(part.split()) for part in text.split("\n\n") if part.strip()]


def filled(text: str, first: str = "", rest: str = "") -> str:
    rest += "  " if text.startswith("- ") else ""
    return textwrap.fill(
        text, 120, initial_indent=first, subsequent_indent=rest, break_long_words=False, break_on_hyphens=False
    )


def members(node: ast.ClassDef, live: Any) -> Iterator[str]:
    for field in node.body:
        if isinstance(field, ast.AnnAssign) and not ast.unparse(field).startswith("_"):
            yield f"- `{ast.unparse(field)}`"
    for name, member in definitions(node.body).items():
        if not isinstance(member, ast.FunctionDef) or name == "__init__" or re.match("_[a-z]", name):
            continue
        parts = paragraphs(docstring(member, None if live is None else vars(live).get(name)))
        if name.startswith("__") and not parts:
            continue
        owner = f"{node.name}." if has_decorator(member, "staticmethod") else ""
        yield filled(f"`{owner}{signature(member)}`" + "".join(f": {part}" for part in parts[:1]), "- ", "  ")
        yield from (filled(part, "  ", "  ") for part in parts[1:])


def entry(node: Definition, live: Any, prefix: str = "") -> str:
    parts = [f"### {prefix}{node.name}"]
    call, text = None, docstring(node, live)
    if isinstance(node, ast.FunctionDef):
        call = signature(node)
    elif isinstance(constructor := definitions(node.body).get("__init__"), ast.FunctionDef):
        call = node.name + parameters(constructor)
        text += "\n\n" + docstring(constructor, None if live is None else vars(live)["__init__"])
    if call:
        parts.append(f"```text\n{filled(call, rest='    ')}\n```")
    parts += map(filled, paragraphs(text))
    if isinstance(node, ast.ClassDef):
        if bases := [f"`{name}`" for name in map(ast.unparse, node.bases) if not name.startswith("Generic")]:
            parts.append(f"Derives from {', '.join(bases)}.")
        if listed := "\n".join(members(node, live)):
            parts += ["Members:", listed]
    return re.sub(r"(?m)^((?:- |  ).*)\n\n(?=- )", r"\1\n", "\n\n".join(parts))  # No gaps within a list.


def page() -> str:
    groups: dict[str, dict[str, str]] = {"Functions": {}, "Classes": {}, "Errors": {}, "MPI": {}}
    for statement in module_of("__init__.py").body:
        if not isinstance(statement, ast.ImportFrom) or statement.module is None:
            continue
        is_stub = statement.module == "_core"
        defined = definitions(module_of(statement.module + (".pyi" if is_stub else ".py")).body)
        for name in {alias.name for alias in statement.names} & set(defined) & set(gpuferry.__all__):
            group = "Errors" if name.endswith("Error") else "Classes" if name[0].isupper() else "Functions"
            groups[group][name] = entry(defined[name], getattr(gpuferry, name) if is_stub else None)
    for name, node in definitions(module_of("mpi.py").body).items():
        if not name.startswith("_"):
            groups["MPI"][f"mpi.{name}"] = entry(node, None, "mpi.")

    parts = [INTRODUCTION]
    for title, entries in groups.items():
        names = sorted(entries)
        index = ", ".join(f"[{name}](#{anchor(name, groups)})" for name in names)
        parts += [f"## {title}", filled(index), *(entries[name] for name in names)]
    return "\n\n".join(parts) + "\n"


def anchor(name: str, groups: dict[str, dict[str, str]]) -> str:
    """A class that has a function's name, as `Plan` has, is the second heading with that anchor."""
    is_second = name not in groups["Functions"] and name.lower() in groups["Functions"]
    return name.lower().replace(".", "") + ("-1" if is_second else "")
