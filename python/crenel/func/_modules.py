"""Modules as functions of their parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from crenel import _C, Tensor

if TYPE_CHECKING:
    from crenel.nn import Module

_State = Mapping[str, Tensor]


def _merged(states: _State | Sequence[_State]) -> dict[str, Tensor]:
    merged: dict[str, Tensor] = {}
    for state in [states] if isinstance(states, Mapping) else states:
        if repeated := merged.keys() & state.keys():
            raise ValueError(f"functional_call: {sorted(repeated)} appear in more than one dict.")
        merged.update(state)
    for name, value in merged.items():
        if not isinstance(value, Tensor | None):
            raise TypeError(f"functional_call: {name!r} is a {type(value).__name__}, not a tensor.")
    return merged


def _with_ties(given: dict[str, Tensor], own: _State) -> dict[str, Tensor]:
    """A value given for a tensor stands for it under each of its names."""
    replacements: dict[int, Tensor] = {}
    for name in given.keys() & own.keys():
        if replacements.setdefault(id(own[name]), given[name]) is not given[name]:
            raise ValueError(
                f"functional_call: {name!r} is tied to another name that got a different value. "
                "Give one of them, or pass tie_weights=False."
            )
    return given | {n: replacements[id(t)] for n, t in own.items() if id(t) in replacements}


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: _State | Sequence[_State],
    args: Any = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call `module` with the given tensors, by name, in place of its parameters and buffers.

    With `strict`, the names must be exactly the module's. If the module assigns to one of them
    and a single dict was given, that dict gets the new tensor.
    """
    own: dict[str, Tensor] = {
        **dict(module.named_parameters(remove_duplicate=False)),
        **dict(module.named_buffers(remove_duplicate=False)),
    }
    given = _merged(parameter_and_buffer_dicts)
    state = _with_ties(given, own) if tie_weights else given
    if strict and state.keys() != own.keys():
        raise RuntimeError(
            f"functional_call: missing {sorted(own.keys() - state.keys())}, "
            f"unexpected {sorted(state.keys() - own.keys())}."
        )

    swapped: list[tuple[str, Module, str, Any]] = []
    try:
        for name, tensor in state.items():
            *path, attribute = name.split(".")
            owner = module
            for step in path:
                owner = getattr(owner, step)
            swapped.append((name, owner, attribute, owner._swap_tensor(attribute, tensor)))
        positional = () if args is None else args if isinstance(args, tuple) else (args,)
        return module(*positional, **(kwargs or {}))
    finally:
        for name, owner, attribute, original in reversed(swapped):
            latest = owner._swap_tensor(attribute, original)
            if name in given and isinstance(parameter_and_buffer_dicts, dict):
                parameter_and_buffer_dicts[name] = latest


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Return like modules' parameters and buffers, stacked by name as new leaves for `vmap`."""
    if len({(type(model), model.training) for model in models}) != 1:
        raise RuntimeError("stack_module_state: needs modules of one class, all in the same mode.")

    def stacked(states: list[dict[str, Any]]) -> dict[str, Tensor]:
        result = {}
        for name, first in states[0].items():
            tensors = [state[name] for state in states]
            if any(tensor.requires_grad != first.requires_grad for tensor in tensors):
                raise RuntimeError(f"stack_module_state: {name!r} requires grad in only some.")
            result[name] = _C.stack(tensors).detach().requires_grad_(first.requires_grad)
        return result

    return (
        stacked([dict(model.named_parameters()) for model in models]),
        stacked([dict(model.named_buffers()) for model in models]),
    )
