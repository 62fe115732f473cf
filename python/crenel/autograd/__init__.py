"""Gradients of what has been computed from tensors that require them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from crenel import _C, Tensor
from crenel.autograd import forward_ad

__all__ = ["backward", "forward_ad", "grad"]


def _listed(caller: str, name: str, tensors: object, optional: bool = False) -> list[Any]:
    if tensors is None and optional:
        return []
    several = isinstance(tensors, Iterable) and not isinstance(tensors, Tensor)
    items = list(tensors) if several else [tensors]  # type: ignore[call-overload]
    for item in items:
        if not (isinstance(item, Tensor) or (optional and item is None)):
            raise TypeError(f"{caller}: {name} must hold tensors, but got {type(item).__name__}.")
    return items


def backward(
    tensors: Tensor | Iterable[Tensor],
    grad_tensors: Tensor | Iterable[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> None:
    """Add the gradients of `tensors` to the `grad` of each leaf that they depend on.

    `grad_tensors` weights each tensor; None stands for 1, and needs a tensor with one element.
    """
    _C._backward(
        _listed("backward", "tensors", tensors),
        _listed("backward", "grad_tensors", grad_tensors, optional=True),
        retain_graph,
        create_graph,
    )


def grad(
    outputs: Tensor | Iterable[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grad_outputs: Tensor | Iterable[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool = False,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """Return the gradient of `outputs` with respect to each of `inputs`.

    An input that the outputs do not depend on is an error. With `allow_unused` it gives None, and
    with `materialize_grads` zeros.
    """
    sources = _listed("grad", "inputs", inputs)
    gradients = _C._grad(
        _listed("grad", "outputs", outputs),
        sources,
        _listed("grad", "grad_outputs", grad_outputs, optional=True),
        retain_graph,
        create_graph,
        bool(allow_unused or materialize_grads),
    )
    if not materialize_grads:
        return gradients
    return tuple(
        _C.zeros_like(source, requires_grad=create_graph) if gradient is None else gradient
        for source, gradient in zip(sources, gradients, strict=True)
    )
