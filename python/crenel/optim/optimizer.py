"""The base class of optimizers."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, overload

from crenel import Tensor, enable_grad
from crenel.nn.parameter import _clear_gradients

__all__ = ["Optimizer"]

_Loss = TypeVar("_Loss")
_Group = dict[str, Any]
_Params = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[_Group]


class Optimizer:
    """Holds groups of parameters, each with its own options, and what is remembered about each.

    `params` yields tensors, pairs of name and tensor, or groups: dicts with a "params" entry and
    any options that differ from `defaults`. Options in `param_groups` may be changed between
    steps. Subclasses override `step`.
    """

    def __init__(self, params: _Params, defaults: dict[str, Any]) -> None:
        self.defaults = defaults
        self.state: defaultdict[Tensor, Any] = defaultdict(dict)
        self.param_groups: list[_Group] = []
        if isinstance(params, Tensor):
            raise self._error(TypeError, "params must be an iterable of tensors, not one tensor")
        groups: list[Any] = self._ordered(params)
        if not groups:
            raise self._error(ValueError, "got an empty parameter list")
        self._validate(defaults)
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: _Group) -> None:
        """Start to optimize more parameters. Options that the group lacks come from `defaults`."""
        if not isinstance(param_group, dict):
            raise self._error(TypeError, f"a group is a dict, not a {type(param_group).__name__}")
        given = param_group["params"]
        params = [given] if isinstance(given, Tensor) else self._ordered(given)
        if params and all(isinstance(entry, tuple) for entry in params):
            param_group["param_names"] = [name for name, _ in params]
            params = [parameter for _, parameter in params]
        self._check_new(params)
        param_group["params"] = params
        for name, default in self.defaults.items():
            param_group.setdefault(name, default)
        self._validate(param_group)
        self.param_groups.append(param_group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            _clear_gradients(group["params"], set_to_none)

    @overload
    def step(self, closure: None = None) -> None: ...
    @overload
    def step(self, closure: Callable[[], _Loss]) -> _Loss: ...
    def step(self, closure: Callable[[], _Loss] | None = None) -> _Loss | None:
        """Update each parameter that has a gradient.

        `closure`, if given, is called first to compute the gradients, and its result is returned.
        """
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        for group in self.param_groups:
            parameters, gradients = [], []
            for parameter in group["params"]:
                if (gradient := parameter.grad) is not None:
                    parameters.append(parameter)
                    gradients.append(gradient)
            self._update(group, parameters, gradients)
        return loss

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines.append(f"Parameter Group {number}")
            lines += (f"    {name}: {group[name]}" for name in sorted(group) if name != "params")
        return "\n".join([*lines, ")"])

    def _update(self, group: _Group, parameters: list[Tensor], gradients: list[Tensor]) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define step()")

    def _validate(self, group: _Group) -> None:
        """Raise if the options make no sense."""

    def _refuse(self, group: _Group, *options: str) -> None:
        for option in options:
            if group[option]:
                raise self._error(NotImplementedError, f"{option}=True is not supported")

    def _error(self, kind: type[Exception], message: str) -> Exception:
        return kind(f"{type(self).__name__}: {message}")

    def _ordered(self, params: Iterable[Any]) -> list[Any]:
        if isinstance(params, set | frozenset):
            raise self._error(TypeError, "a set's order differs between runs. Pass a list.")
        return list(params)

    def _check_new(self, params: list[Any]) -> None:
        taken = {id(parameter) for group in self.param_groups for parameter in group["params"]}
        for number, parameter in enumerate(params):
            if not isinstance(parameter, Tensor):
                kind = type(parameter).__name__
                raise self._error(TypeError, f"parameter {number} is a {kind}, not a tensor")
            if not parameter.is_leaf:
                raise self._error(
                    ValueError,
                    f"parameter {number} is a non-leaf tensor, computed from others. "
                    "Optimize those, or call detach().requires_grad_() on it.",
                )
            if id(parameter) in taken:
                raise self._error(ValueError, f"parameter {number} is in more than one group")
        if len({id(parameter) for parameter in params}) < len(params):
            message = "a group has duplicate parameters, which each step updates more than once"
            warnings.warn(f"{type(self).__name__}: {message}", stacklevel=3)
