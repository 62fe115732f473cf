"""What the database records about an op."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

import crenel
from tensor_checks import ALL, INEXACT, Maker, as_array


def _map_tensors(convert, item):
    if isinstance(item, crenel.Tensor):
        return convert(item)
    if isinstance(item, dict):
        return {key: _map_tensors(convert, value) for key, value in item.items()}
    if type(item) in (list, tuple):
        return type(item)(_map_tensors(convert, value) for value in item)
    return item


class Call:
    """The arguments of one call."""

    def __init__(self, *args, **kwargs):
        self.args, self.kwargs = args, kwargs

    def map(self, convert):
        return Call(*_map_tensors(convert, self.args), **_map_tensors(convert, self.kwargs))

    @property
    def tensors(self):
        found = []
        self.map(found.append)
        return found

    def with_tensors(self, tensors):
        remaining = iter(tensors)
        return self.map(lambda _: next(remaining))

    def __repr__(self):
        return self._outline

    @cached_property
    def _outline(self):
        outline = self.map(lambda tensor: f"{tensor.dtype}{list(tensor.shape)}")
        return f"{outline.args} {outline.kwargs}"


@dataclass
class Raises:
    """A call that the op refuses, with a fragment of the message."""

    error: type[Exception]
    fragment: str
    call: Call


def same(dtype):
    return dtype


def to_float(dtype):
    return dtype if dtype in INEXACT else crenel.float32


def to_real(dtype):
    return {crenel.complex64: crenel.float32, crenel.complex128: crenel.float64}.get(dtype, dtype)


def always(result):
    return lambda _: result


@dataclass
class Op:
    # As reached from `crenel`: "add", "Tensor.view" or "nn.functional.gelu".
    name: str
    # Takes a sample with arrays for tensors, each in the widest dtype of its kind.
    reference: Callable
    # Takes a `Maker` and yields `Call`s. Shapes and options may not depend on the seed.
    samples: Callable
    # Every other dtype must raise.
    dtypes: Sequence = ALL
    # The result's dtype for the maker's, or a tuple of them, unless the call names one.
    result: Callable = same
    # Which of "method", "in_place" and "out" there are, besides what `name` names.
    forms: str = ""
    aliases: str = ""
    # The names in Python's `operator` module that do the same, such as "add iadd".
    operators: str = ""
    errors: Sequence[Raises] = ()
    # Whether a result shares the first tensor's memory: a flag, or a function of the arguments.
    view: bool | Callable = False
    # Whether the op is defined by memory, so that it differs or fails for other strides.
    needs_contiguous: bool = False
    # Whether the op fails for a matrix that is one row over and over.
    needs_full_rank: bool = False
    # Takes the op and the arguments. For an op that writes, or whose result cannot be predicted.
    through: Callable | None = None
    # Where a mode does not give the derivative by design: the function whose derivative it gives.
    reverse_like: Callable | None = None
    forward_like: Callable | None = None
    # Takes a flag per tensor for whether it is batched. Gives a fragment if vmap must raise.
    vmap_error: Callable = lambda batched: None
    # Tells apart several entries for one op.
    variant: str = ""

    @property
    def id(self):
        return f"{self.name}-{self.variant}" if self.variant else self.name

    @property
    def names(self):
        scope, dot, _ = self.name.rpartition(".")
        return [self.name, *(scope + dot + alias for alias in self.aliases.split())]

    def has(self, form):
        return form in self.forms.split()

    def calls(self, dtype, seed=0):
        return list(self.samples(Maker(dtype, seed)))

    def typical_calls(self):
        return self.calls(crenel.float64 if crenel.float64 in self.dtypes else self.dtypes[-1])

    def run(self, call, function=None):
        """Applies the op, or another form of it. Every run draws the same random numbers."""
        function = function or resolve(self.name)
        crenel.manual_seed(0)
        if self.through:
            return self.through(function, *call.args, **call.kwargs)
        return function(*call.args, **call.kwargs)

    def of_tensors(self, call, function=None):
        return lambda *tensors: self.run(call.with_tensors(tensors), function)

    def expected(self, call):
        arrays = call.map(as_array)
        with np.errstate(all="ignore"):
            return self.reference(*arrays.args, **arrays.kwargs)


def resolve(name):
    found = operator.attrgetter(name)(crenel)
    return found.fget if isinstance(found, property) else found


def on_a_copy(write, tensor, *args, **kwargs):
    """The `through` of an op that overwrites its first argument."""
    copy = tensor.clone()
    write(copy, *args, **kwargs)
    return copy


def unless_destination_is_batched(batched):
    """The `vmap_error` of an op that overwrites its first argument."""
    return None if batched[0] else "vmap"


def floats(*shape):
    return crenel.ones(shape)


def longs(*shape):
    return crenel.ones(shape, dtype=crenel.int64)
