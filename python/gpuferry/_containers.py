"""Containers other than the plain dict, list and tuple, which the extension walks by itself."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

from ._imports import has_array_protocol

Rebuild = Callable[[list[Any]], Any]


def split(value: Any) -> tuple[list[Any], list[Any] | None, Rebuild] | None:
    """A container's children, its keys if it has any, and what rebuilds it around new children; else None."""
    if not isinstance(value, list | tuple | Mapping) or has_array_protocol(value):
        return None
    if isinstance(value, Mapping):
        keys = list(value)
        return [value[key] for key in keys], keys, _mapping_builder(value, keys)
    kind = type(value)
    if isinstance(value, tuple) and hasattr(kind, "_make"):
        named: Any = kind
        return list(value), list(named._fields), named._make
    return list(value), None, lambda children: _construct(kind, list if issubclass(kind, list) else tuple, children)


def _mapping_builder(mapping: Mapping[Any, Any], keys: list[Any]) -> Rebuild:
    kind = type(mapping)
    if not isinstance(mapping, dict):
        # A copy of an unknown mapping may share its storage, so that writing to it would change the original.
        return lambda children: _construct(kind, dict, dict(zip(keys, children, strict=True)))

    # A copy keeps what the constructor would lose: a state dict's _metadata, a defaultdict's factory.
    blank = copy.copy(mapping)

    def rebuild(children: list[Any]) -> Any:
        items = dict(zip(keys, children, strict=True))
        if blank is mapping:  # Only what is immutable is its own copy.
            return _construct(kind, dict, items)
        result = copy.copy(blank)
        try:
            for key, child in items.items():
                result[key] = child
        except TypeError:
            return _construct(kind, dict, items)
        return result

    return rebuild


def _construct(kind: Callable[[Any], Any], plain: Callable[[Any], Any], contents: Any) -> Any:
    """A `kind` of `contents`, or the plain container if its constructor wants something else."""
    try:
        return kind(contents)
    except TypeError:
        return plain(contents)
