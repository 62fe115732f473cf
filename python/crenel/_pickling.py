"""`pickle` and `copy.copy` of a tensor. Pickles name the functions here, so they must stay."""

from __future__ import annotations

from typing import Any

from crenel import _C, Tensor

_Dense = tuple[bytes, tuple[int, ...], _C.dtype]
_Structure = tuple[Tensor, Tensor | None, int]


def _leaf(cls: type[Tensor], data: Tensor, requires_grad: bool) -> Tensor:
    # A subclass's own `__init__` may take anything.
    leaf = cls.__new__(cls)
    Tensor.__init__(leaf, data)
    return leaf.requires_grad_(requires_grad)


def rebuild_tensor(
    cls: type[Tensor], values: _Dense, structure: _Structure | None, requires_grad: bool
) -> Tensor:
    data = _C._from_bytes(*values)
    if structure is not None:
        data = _C._nested_tensor_from_jagged(data, *structure)
    return _leaf(cls, data, requires_grad)


def reduce_tensor(tensor: Tensor) -> tuple[Any, ...]:
    values, structure = tensor.detach(), None
    if tensor.is_nested:
        ragged_dim = [isinstance(size, int) for size in tensor.shape].index(False)
        values, structure = values.values(), (tensor.offsets(), tensor.lengths(), ragged_dim)
    dense = (_C._to_bytes(values), tuple(values.shape), values.dtype)
    arguments = (type(tensor), dense, structure, tensor.requires_grad)
    return rebuild_tensor, arguments, getattr(tensor, "__dict__", None) or None


def shallow_copy(tensor: Tensor) -> Tensor:
    copy = _leaf(type(tensor), tensor, tensor.requires_grad)
    if attributes := getattr(tensor, "__dict__", None):
        vars(copy).update(attributes)
    return copy
