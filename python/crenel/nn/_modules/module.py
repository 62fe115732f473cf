"""The base class of layers and models."""

from __future__ import annotations

from collections import OrderedDict
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from crenel import Tensor, no_grad
from crenel.nn.parameter import Parameter, _clear_gradients

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping

    from typing_extensions import Self

_T = TypeVar("_T")

# The dicts that list a module's members, with what each holds besides None.
_KINDS = {"_parameters": "parameter", "_buffers": "buffer", "_modules": "child module"}


class _IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class Module:
    """Holds parameters, buffers and other modules. Subclasses define `forward`.

    Assigning a `Parameter` or a `Module` to an attribute registers it. Members are also kept as
    ordinary attributes, so reading one runs no Python code.
    """

    training: bool
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Module | None]
    _unsaved_buffers: set[str]

    def __init__(self) -> None:
        vars(self).update(
            training=True, _parameters={}, _buffers={}, _modules={}, _unsaved_buffers=set()
        )

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define forward() to be called")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        self._register("_parameters", name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is not trained. `state_dict` includes it if it is `persistent`."""
        self._register("_buffers", name, tensor, Tensor)
        if persistent:
            self._unsaved_buffers.discard(name)
        else:
            self._unsaved_buffers.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        self._register("_modules", name, module, Module)

    register_module = add_module

    def _register(self, table: str, name: str, value: object, expected: type) -> None:
        kind, attributes = _KINDS[table], vars(self)
        if table not in attributes:
            raise AttributeError(f"call super().__init__() before assigning the {kind} {name!r}")
        if not isinstance(name, str):
            raise TypeError(f"the name of a {kind} must be a str, but got {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"the name of a {kind} cannot be empty or contain a dot: {name!r}")
        if name not in attributes[table] and hasattr(self, name):
            raise KeyError(f"attribute {name!r} already exists")
        if value is not None and not isinstance(value, expected):
            raise TypeError(
                f"cannot assign this {type(value).__name__} to the {kind} {name!r}: "
                f"it takes a {expected.__name__} or None"
            )
        attributes[table][name] = attributes[name] = value

    def _table_of(self, name: str) -> str | None:
        return next((table for table in _KINDS if name in vars(self).get(table, ())), None)

    def _swap_tensor(self, name: str, tensor: Tensor | None) -> Any:
        """Put any tensor in a member's place, as `functional_call` does. Return what was there."""
        previous = getattr(self, name)
        if previous is not None and not isinstance(previous, Tensor):
            raise TypeError(f"the attribute {name!r} is a {type(previous).__name__}, not a tensor")
        vars(self)[name] = tensor
        if table := self._table_of(name):
            vars(self)[table][name] = tensor
        return previous

    def __setattr__(self, name: str, value: Any) -> None:
        current = self._table_of(name)
        table = current
        if isinstance(value, Parameter):
            table = "_parameters"
        elif isinstance(value, Module) and current != "_parameters":
            table = "_modules"
        if table != current and name in vars(self):
            delattr(self, name)

        if table == "_parameters":
            self.register_parameter(name, value)
        elif table == "_modules":
            self.add_module(name, value)
        elif table == "_buffers":
            self._register(table, name, value, Tensor)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        if table := self._table_of(name):
            del vars(self)[table][name]
            self._unsaved_buffers.discard(name)

    if TYPE_CHECKING:
        # Registered members, such as buffers, have no declaration that a type checker can see.
        def __getattr__(self, name: str) -> Any: ...

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return _distinct(_present(self._modules, ""))

    def children(self) -> Iterator[Module]:
        return (child for _, child in self.named_children())

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, parents first. Those in `memo` are skipped."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in _present(self._modules, _dotted(prefix)):
            yield from child.named_modules(memo, name, remove_duplicate)

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def _named_members(
        self, table: str, prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        owners = self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]
        members = (
            pair for path, owner in owners for pair in _present(vars(owner)[table], _dotted(path))
        )
        return _distinct(members) if remove_duplicate else members

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._named_members("_parameters", prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Every parameter, in the order of registration. One that is shared is listed once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named_members("_buffers", prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def train(self, mode: bool = True) -> Self:
        """Set `training` here and in every module below."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode must be True or False, but got {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every module, children before their parent."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        _clear_gradients(self.parameters(), set_to_none)

    def state_dict(
        self,
        *,
        destination: dict[str, Any] | None = None,
        prefix: str = "",
        keep_vars: bool = False,
    ) -> dict[str, Any]:
        """Parameters and persistent buffers by dotted name. They share the module's memory."""
        state = OrderedDict() if destination is None else destination
        saved = {k: v for k, v in self._buffers.items() if k not in self._unsaved_buffers}
        for name, tensor in _present(self._parameters | saved, prefix):
            state[name] = tensor if keep_vars else tensor.detach()
        for name, child in _present(self._modules, prefix):
            child.state_dict(destination=state, prefix=f"{name}.", keep_vars=keep_vars)
        return state

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> _IncompatibleKeys:
        """Copy values into this module's tensors. Keys and shapes are checked before any is copied.

        Unless `strict`, keys that only one side has are returned rather than refused.
        """
        own = self.state_dict(keep_vars=True)
        missing = [name for name in own if name not in state_dict]
        unexpected = [name for name in state_dict if name not in own]
        shared = {name: state_dict[name] for name in own if name in state_dict}

        faults = []
        if strict and missing:
            faults.append(f"Missing key(s) in state_dict: {missing}")
        if strict and unexpected:
            faults.append(f"Unexpected key(s) in state_dict: {unexpected}")
        for name, value in shared.items():
            if not isinstance(value, Tensor):
                faults.append(f"{name} must be a tensor, but is a {type(value).__name__}")
            elif value.shape != own[name].shape:
                faults.append(
                    f"size mismatch for {name}: it has shape {tuple(value.shape)} in state_dict, "
                    f"but {tuple(own[name].shape)} in the module"
                )
        if faults:
            heading = f"load_state_dict: the state does not fit this {type(self).__name__}:"
            raise RuntimeError("\n  ".join([heading, *faults]))

        with no_grad():
            for name, value in shared.items():
                own[name].copy_(value)
        return _IncompatibleKeys(missing, unexpected)

    def extra_repr(self) -> str:
        """Override this to show a module's settings in its repr."""
        return ""

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        if not self._modules and len(lines) <= 1:
            return f"{type(self).__name__}({''.join(lines)})"
        for name, child in self._modules.items():
            lines += f"({name}): {child!r}".splitlines()
        return "\n  ".join([f"{type(self).__name__}(", *lines]) + "\n)"


def _dotted(prefix: str) -> str:
    return f"{prefix}." if prefix else ""


def _present(members: Mapping[str, _T | None], prefix: str) -> Iterator[tuple[str, _T]]:
    return ((prefix + name, value) for name, value in members.items() if value is not None)


def _distinct(pairs: Iterable[tuple[str, _T]]) -> Iterator[tuple[str, _T]]:
    seen: dict[int, _T] = {}  # Holding each value keeps its id from being reused.
    for name, value in pairs:
        if id(value) not in seen:
            seen[id(value)] = value
            yield name, value
