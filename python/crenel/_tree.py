"""Trees: tuples, named tuples, lists and dicts, nested to any depth. All else is a leaf."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from crenel import Size


def _keys(tree: Any) -> Any:
    """What indexes the children; None for a leaf."""
    if isinstance(tree, dict):
        return tree.keys()
    is_branch = isinstance(tree, (tuple, list)) and not isinstance(tree, Size)
    return range(len(tree)) if is_branch else None


def leaves(tree: Any) -> list[Any]:
    keys = _keys(tree)
    return [tree] if keys is None else [leaf for key in keys for leaf in leaves(tree[key])]


def with_leaves(tree: Any, replacements: Iterable[Any]) -> Any:
    """A tree like `tree` whose leaves are `replacements`."""
    return _rebuild(tree, iter(replacements))


def _rebuild(tree: Any, replacements: Iterator[Any]) -> Any:
    keys = _keys(tree)
    if keys is None:
        return next(replacements)
    children = [_rebuild(tree[key], replacements) for key in keys]
    if isinstance(tree, dict):
        pairs = zip(keys, children, strict=True)
        if isinstance(tree, defaultdict):
            return defaultdict(tree.default_factory, pairs)
        return type(tree)(pairs)
    return getattr(tree, "_make", type(tree))(children)


def aligned(tree: Any, other: Any, *, broadcast: bool = False) -> list[Any] | None:
    """What `other` has in the place of each leaf of `tree`; None if the two do not match.

    With `broadcast`, a leaf of `other` stands for all the leaves of a branch.
    """
    keys, other_keys = _keys(tree), _keys(other)
    if other_keys is None and (keys is None or broadcast):
        return [other] * len(leaves(tree))
    if keys != other_keys:
        return None
    result = []
    for key in keys:
        part = aligned(tree[key], other[key], broadcast=broadcast)
        if part is None:
            return None
        result += part
    return result


def outline(tree: Any) -> str:
    """The structure alone, for messages: "(*, {'a': *})"."""
    return repr(with_leaves(tree, ["*"] * len(leaves(tree)))).replace("'*'", "*")
