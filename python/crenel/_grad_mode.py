"""Turning the recording of ops on and off, for the calling thread."""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator
from types import GeneratorType
from typing import Any, TypeVar, cast

from crenel import _C

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _call(mode: _GradMode, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    saved = mode._swap()
    try:
        return function(*args, **kwargs)
    finally:
        mode._restore(saved)


def _resume(mode: _GradMode, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """Run a generator's body in the mode, and its consumer outside it."""
    step: Callable[[Any], Any] = generator.send
    message: Any = None
    while True:
        try:
            item = _call(mode, step, message)
        except StopIteration as stop:
            return stop.value
        try:
            step, message = generator.send, (yield item)
        except BaseException as error:
            step, message = generator.throw, error


class _GradMode:
    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._saved: list[Any] = []

    def __enter__(self) -> None:
        self._saved.append(self._swap())

    def __exit__(self, *exception: object) -> None:
        self._restore(self._saved.pop())

    def _swap(self) -> Any:
        return _C._swap_grad_mode(self._enabled)

    def _restore(self, saved: Any) -> None:
        _C._restore_grad_mode(saved)

    def __call__(self, function: _Function) -> _Function:
        @functools.wraps(function)
        def in_mode(*args: Any, **kwargs: Any) -> Any:
            result = _call(self, function, *args, **kwargs)
            return _resume(self, result) if isinstance(result, GeneratorType) else result

        return cast("_Function", in_mode)


class _FixedMode(_GradMode):
    def __new__(cls, function: Callable[..., Any] | None = None) -> Any:
        """Let the class itself be a decorator, as in `@no_grad`."""
        return super().__new__(cls) if function is None else cls()(function)


class no_grad(_FixedMode):
    """Record nothing for backward, in `with no_grad():` or under `@no_grad()`.

    Tangents still flow, and a `func.grad` that is called inside still works.
    """

    def __init__(self) -> None:
        super().__init__(False)


class enable_grad(_FixedMode):
    """Record ops again inside `no_grad`, in `with enable_grad():` or under `@enable_grad()`."""

    def __init__(self) -> None:
        super().__init__(True)


class set_grad_enabled(_GradMode):
    """Turn recording on or off: from now on, for a `with` block, or for a decorated function."""

    def __init__(self, mode: bool) -> None:
        super().__init__(mode)
        super().__enter__()
        self._set_by_constructor = True

    def __enter__(self) -> None:
        if not self._set_by_constructor:
            super().__enter__()
        self._set_by_constructor = False

    def __call__(self, function: _Function) -> _Function:
        if self._set_by_constructor:
            self._set_by_constructor = False
            self.__exit__()
        return super().__call__(function)


class inference_mode(_GradMode):
    """Like `no_grad`, but `enable_grad` does not undo it, and dual tensors pass no tangents on.

    What is computed inside is an ordinary tensor afterwards. With `mode=False` it is undone.
    """

    def __new__(cls, mode: bool | Callable[..., Any] = True) -> Any:
        """Let the class itself be a decorator, as in `@inference_mode`."""
        return cls()(mode) if callable(mode) else super().__new__(cls)

    def __init__(self, mode: bool = True) -> None:
        super().__init__(not mode)

    def _swap(self) -> Any:
        saved = _C._Muting.current(), super()._swap()
        (_C._Muting() if self._enabled else _C._Muting.inference()).set()
        return saved

    def _restore(self, saved: Any) -> None:
        saved[0].set()
        super()._restore(saved[1])
