"""Jagged tensors: batches whose components differ in the size of one dim, with no padding."""

from __future__ import annotations

from collections.abc import Iterable

from crenel import _C, Tensor

__all__ = ["nested_tensor", "nested_tensor_from_jagged"]


def nested_tensor(
    tensor_list: Iterable[object],
    *,
    dtype: _C.dtype | None = None,
    layout: _C.layout | None = None,
    device: _C.device | str | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Copy tensors, arrays or lists that differ in at most one dim into a new jagged leaf.

    There is one kind of nested tensor, so `layout` may be `jagged`, `strided` or None.
    """
    if layout not in (None, _C.jagged, _C.strided):
        raise TypeError(f"nested_tensor: layout must be crenel.jagged, but got {layout!r}.")
    jagged = _C._nested_tensor(list(tensor_list), dtype, device, pin_memory)
    return jagged.requires_grad_(requires_grad)


def nested_tensor_from_jagged(
    values: Tensor,
    offsets: Tensor | None = None,
    lengths: Tensor | None = None,
    jagged_dim: int | None = None,
    min_seqlen: int | None = None,
    max_seqlen: int | None = None,
) -> Tensor:
    """View `values` as components that start at `offsets`, have `lengths`, or both.

    `jagged_dim` is the ragged dim of the result, 1 by default. Gradients flow to `values`.
    `min_seqlen` and `max_seqlen` are hints that have no effect: the lengths are read anyway.
    """
    return _C._nested_tensor_from_jagged(
        values, offsets, lengths, 1 if jagged_dim is None else jagged_dim
    )
