"""The text of `repr(tensor)`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

from crenel import _C, Tensor

_LINE_WIDTH = 80
_PRECISION = 4
_SUMMARY_ABOVE = 1000  # elements
_EDGE_ITEMS = 3
_IMPLIED_DTYPES = (_C.float32, _C.int64, _C.bool, _C.complex64)


def _shown_positions(size: int, summarise: bool) -> list[int | None]:
    """None marks the gap."""
    if not summarise or size <= 2 * _EDGE_ITEMS:
        return list(range(size))
    return [*range(_EDGE_ITEMS), None, *range(size - _EDGE_ITEMS, size)]


def _shown(tensor: Tensor, summarise: bool) -> Any:
    """Nested lists of the numbers to print, with None for each gap."""
    if not summarise or tensor.dim() == 0:
        return tensor.tolist()
    positions = _shown_positions(len(tensor), summarise)
    return [None if i is None else _shown(tensor[i], summarise) for i in positions]


def _numbers(shown: Any) -> Iterator[Any]:
    if isinstance(shown, list):
        for item in shown:
            yield from _numbers(item)
    elif shown is not None:
        yield shown


def _real_style(numbers: list[float]) -> Callable[[float], str]:
    """One notation for all the numbers, padded so that they line up."""
    ordinary = [x for x in numbers if x != 0 and math.isfinite(x)]
    largest = max(map(abs, ordinary), default=1.0)
    smallest = min(map(abs, ordinary), default=1.0)
    if largest > 1e8 or smallest < 1e-4 or largest / smallest > 1000:
        notation = f".{_PRECISION}e"
    else:
        notation = "#.0f" if all(x.is_integer() for x in ordinary) else f".{_PRECISION}f"
    width = max((len(format(x, notation)) for x in ordinary), default=1)
    return lambda x: format(x, notation).rjust(width)


def _style(numbers: list[Any], dtype: _C.dtype) -> Callable[[Any], str]:
    if dtype.is_floating_point:
        return _real_style(numbers)
    if dtype.is_complex:
        real, imag = _real_style([z.real for z in numbers]), _real_style([z.imag for z in numbers])
        return lambda z: f"{real(z.real)}+{imag(z.imag).lstrip()}j".replace("+-", "-")
    width = max((len(str(x)) for x in numbers), default=1)
    return lambda x: str(x).rjust(width)


def _bracketed(shown: Any, rank: int, style: Callable[[Any], str], indent: int) -> str:
    if rank == 0:
        return style(shown)
    margin = " " * (indent + 1)
    if rank > 1:
        rows = ["..." if x is None else _bracketed(x, rank - 1, style, indent + 1) for x in shown]
        return "[" + ("," + "\n" * (rank - 1) + margin).join(rows) + "]"
    cells = [" ..." if x is None else style(x) for x in shown]
    widest = max((len(style(x)) for x in _numbers(shown)), default=1)
    count = max(1, (_LINE_WIDTH - indent) // (widest + 2))
    lines = [", ".join(cells[i : i + count]) for i in range(0, len(cells), count)]
    return "[" + f",\n{margin}".join(lines) + "]"


def _elements(tensor: Tensor, indent: int, summarise: bool) -> str:
    if tensor.numel() == 0:
        return "[]"
    shown = _shown(tensor, summarise)
    return _bracketed(shown, tensor.dim(), _style(list(_numbers(shown)), tensor.dtype), indent)


def _components(jagged: Tensor, summarise: bool) -> str:
    rows = [
        "..." if i is None else _elements(jagged[i], 2, summarise)
        for i in _shown_positions(len(jagged), summarise)
    ]
    return "[\n  " + ",\n  ".join(rows) + "\n]"


def format_tensor(tensor: Tensor) -> str:
    prefix = "nested_tensor(" if tensor.is_nested else "tensor("
    summarise, batched = tensor.numel() > _SUMMARY_ABOVE, _C._is_batched(tensor)
    empty = tensor.numel() == 0
    if batched:
        text = prefix + "<one sample of a vmap>"
    elif tensor.is_nested:
        text = prefix + _components(tensor.detach(), summarise)
    else:
        text = prefix + _elements(tensor.detach(), len(prefix), summarise)

    notes = []
    if batched or tensor.is_nested or (empty and tensor.dim() != 1):
        notes.append(f"size={tuple(tensor.shape)}")
    if tensor.dtype not in ((_C.float32,) if empty or batched else _IMPLIED_DTYPES):
        notes.append(f"dtype={tensor.dtype}")
    if tensor.grad_fn is not None:
        notes.append(f"grad_fn={tensor.grad_fn}")
    elif tensor.requires_grad:
        notes.append("requires_grad=True")

    for note in notes:
        fits = len(text.rpartition("\n")[2]) + len(note) + 3 <= _LINE_WIDTH
        text += f", {note}" if fits else f",\n{' ' * len(prefix)}{note}"
    return text + ")"
