"""Transforms of functions, which nest in any order.

Arguments and results may be tensors, or tuples, named tuples, lists and dicts of them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from crenel import _C, Tensor, _tree

__all__ = ["grad", "grad_and_value", "jvp", "vjp", "vmap"]


def _tensors(caller: str, what: str, leaves: list[Any]) -> list[Tensor]:
    for leaf in leaves:
        if not isinstance(leaf, Tensor):
            error = ValueError if caller == "vmap" else RuntimeError  # As in PyTorch.
            raise error(f"{caller}: {what} must be tensors, but one is a {type(leaf).__name__}.")
    return leaves


def _matching(caller: str, what: str, tree: Any, other: Any) -> list[Tensor]:
    leaves = _tree.aligned(tree, other)
    if leaves is None:
        raise RuntimeError(
            f"{caller}: the {what} must be arranged as {_tree.outline(tree)}, "
            f"but are arranged as {_tree.outline(other)}."
        )
    return _tensors(caller, f"the {what}", leaves)


class _Flattened:
    """A function of trees, as a function of lists of tensors. It keeps what the call returned."""

    def __init__(
        self, caller: str, function: Callable[..., Any], primals: tuple[Any, ...], has_aux: bool
    ) -> None:
        self.primals = _tensors(caller, "the differentiated arguments", _tree.leaves(primals))
        self.output: Any = None
        self.aux: tuple[Any, ...] = ()
        self._caller, self._function, self._tree, self._has_aux = caller, function, primals, has_aux

    def __call__(self, inputs: list[Tensor]) -> list[Tensor]:
        self.output = self._function(*_tree.with_leaves(self._tree, inputs))
        if self._has_aux:
            if not isinstance(self.output, tuple) or len(self.output) != 2:
                raise RuntimeError(
                    f"{self._caller}: with has_aux=True, the function must return (output, aux)."
                )
            self.output, self.aux = self.output[0], self.output[1:]
        return _tensors(self._caller, "the function's results", _tree.leaves(self.output))


def _positions(argnums: int | tuple[int, ...], count: int) -> list[int]:
    numbers = argnums if isinstance(argnums, tuple) else (argnums,)
    if not numbers or not all(isinstance(n, int) and -count <= n < count for n in numbers):
        raise RuntimeError(
            f"grad: argnums={argnums!r} must name some of the {count} positional arguments."
        )
    positions = [number % count for number in numbers]
    if len(set(positions)) != len(positions):
        raise RuntimeError(f"grad: argnums={argnums!r} names an argument twice.")
    return positions


def grad_and_value(
    func: Callable[..., Any], argnums: int | tuple[int, ...] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Like `grad`, but the function returns `(gradient, value)` or `(gradient, (value, aux))`."""

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        positions = _positions(argnums, len(args))
        chosen = tuple(args[i] for i in positions)

        def of_chosen(*tracked: Any) -> Any:
            replaced = dict(zip(positions, tracked, strict=True))
            return func(*(replaced.get(i, arg) for i, arg in enumerate(args)), **kwargs)

        flat = _Flattened("grad", of_chosen, chosen, has_aux)
        flat_gradients, value = _C._grad_and_value(flat, flat.primals)
        gradients = _tree.with_leaves(chosen, flat_gradients)
        return (
            gradients if isinstance(argnums, tuple) else gradients[0],
            (value, *flat.aux) if has_aux else value,
        )

    return differentiated


def grad(
    func: Callable[..., Any], argnums: int | tuple[int, ...] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Return a function that gives the gradient of `func`, whose result is a 0-dim tensor.

    `argnums` picks the arguments to differentiate. With `has_aux`, `func` returns `(value, aux)`
    and the new function `(gradient, aux)`.
    """
    with_value = grad_and_value(func, argnums, has_aux)

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        gradients, value = with_value(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return differentiated


def vjp(func: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Return `func(*primals)`, its pullback, and with `has_aux` the second result of `func`.

    The pullback takes cotangents arranged like the output, and gives a tuple like `primals`.
    """
    flat = _Flattened("vjp", func, primals, has_aux)
    flat_output, flat_pullback = _C._vjp(flat, flat.primals)
    output = _tree.with_leaves(flat.output, flat_output)

    def pullback(cotangents: Any) -> Any:
        gradients = flat_pullback(_matching("vjp", "cotangents", output, cotangents))
        return _tree.with_leaves(primals, gradients)

    return output, pullback, *flat.aux


def jvp(
    func: Callable[..., Any],
    primals: tuple[Any, ...],
    tangents: tuple[Any, ...],
    *,
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """Return `func(*primals)`, its derivative along `tangents`, and with `has_aux` the aux."""
    if not isinstance(primals, tuple):
        raise RuntimeError(f"jvp: primals must be a tuple, but got {type(primals).__name__}.")
    flat = _Flattened("jvp", func, primals, has_aux)
    results = _C._jvp(flat, flat.primals, _matching("jvp", "tangents", primals, tangents))
    return *(_tree.with_leaves(flat.output, leaves) for leaves in results), *flat.aux


def _dims_for(name: str, tree: Any, dims: Any) -> list[int | None]:
    """One dim, or None, for each leaf of `tree`."""
    if isinstance(tree, Tensor) and isinstance(dims, tuple) and len(dims) == 1:
        dims = dims[0]
    flat = _tree.aligned(tree, dims, broadcast=True)
    if flat is None or not all(dim is None or isinstance(dim, int) for dim in flat):
        raise ValueError(
            f"vmap: {name}={dims!r} must be an integer, None, or those arranged as "
            f"{_tree.outline(tree)}."
        )
    return flat


def _batch_first(leaf: Any, dim: int) -> Tensor:
    if not isinstance(leaf, Tensor) or not -leaf.dim() <= dim < leaf.dim():
        found = f"shape {tuple(leaf.shape)}" if isinstance(leaf, Tensor) else type(leaf).__name__
        raise ValueError(
            f"vmap: cannot map over dim {dim} of an argument of {found}. "
            "Give it None in in_dims to share it between the samples."
        )
    return leaf if dim == 0 else leaf.movedim(dim, 0)


def _placed(batch: Tensor, dim: int | None) -> Tensor:
    if dim is not None:
        return batch if dim == 0 else batch.movedim(0, dim)
    if len(batch) > 1 and batch.stride(0) != 0:
        raise ValueError("vmap: out_dims is None for a result that differs between the samples.")
    return batch[0]


def vmap(
    func: Callable[..., Any], in_dims: Any = 0, out_dims: Any = 0, randomness: str = "error"
) -> Callable[..., Any]:
    """Return a function that applies `func` to each sample of its arguments, with no loop.

    `in_dims` gives each argument's batch dim, or None if the samples share it, as they share
    keyword arguments. `out_dims` says where the batch dim goes in each result. `randomness` makes
    random ops raise ("error"), draw once ("same") or draw for each sample ("different").
    """

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        arguments = list(zip(_tree.leaves(args), _dims_for("in_dims", args, in_dims), strict=True))
        batches = [_batch_first(leaf, dim) for leaf, dim in arguments if dim is not None]
        if not batches:
            raise ValueError("vmap: there is no argument to map over. Check in_dims.")
        output: Any = None
        results: list[tuple[Any, int | None]] = []

        def of_samples(samples: list[Tensor]) -> list[Tensor]:
            nonlocal output, results
            remaining = iter(samples)
            leaves = (leaf if dim is None else next(remaining) for leaf, dim in arguments)
            output = func(*_tree.with_leaves(args, leaves), **kwargs)
            dims = _dims_for("out_dims", output, out_dims)
            results = list(zip(_tree.leaves(output), dims, strict=True))
            stacked = [leaf for leaf, dim in results if dim is not None or isinstance(leaf, Tensor)]
            return _tensors("vmap", "the function's results", stacked)

        stacks = iter(_C._vmap(of_samples, batches, randomness))
        leaves = (_placed(next(stacks), d) if isinstance(x, Tensor) else x for x, d in results)
        return _tree.with_leaves(output, leaves)

    return mapped
