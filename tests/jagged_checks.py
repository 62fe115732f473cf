"""Jagged inputs of every awkward kind, and the loop over components that is their oracle."""

import contextlib
from dataclasses import dataclass

import pytest

import crenel
from derivative_checks import (
    check_vmap,
    forward_derivative,
    pull_back_on_tape,
    random_like,
    reverse_derivative,
    smooth_part,
)
from tensor_checks import Maker, as_list, assert_close, scattered


@dataclass(frozen=True)
class Batch:
    """How components lie in their values, which have the rows first."""

    lengths: tuple
    gap: int = 0
    transposed: bool = False

    @property
    def offsets(self):
        count = len(self.lengths)
        return [sum(self.lengths[:i]) + self.gap * (i + 1) for i in range(count + 1)]

    def components(self, values):
        return [values[i : i + n] for i, n in zip(self.offsets, self.lengths, strict=False)]

    def values(self, make, *features):
        """With NaN in the holes."""
        drawn = make(self.offsets[-1], *features)
        values = crenel.full_like(drawn, float("nan"))
        for kept, part in zip(self.components(values), self.components(drawn), strict=True):
            kept.copy_(part)
        return scattered(values) if self.transposed else values

    def jagged(self, values):
        offsets = crenel.tensor(self.offsets)
        lengths = crenel.tensor(self.lengths, dtype=crenel.int64) if self.gap else None
        from_jagged = crenel.nested.nested_tensor_from_jagged
        if self.transposed:
            return from_jagged(values.movedim(0, -1), offsets, lengths, values.dim()).movedim(-1, 1)
        return from_jagged(values, offsets, lengths)


BATCHES = {
    "plain": Batch((3, 1, 4)),
    "single": Batch((2,)),
    "empty_components": Batch((0, 3, 0, 2, 0)),
    "empty_batch": Batch(()),
    "holey": Batch((2, 3, 1), gap=1),
    "transposed": Batch((2, 1, 3), transposed=True),
}


def pieces(results):
    """Each component of each result, whether that is jagged or dense."""
    return [piece for result in as_list(results) for piece in result.unbind()]


def checksum(results):
    """0, computed from the results, so that derivatives run even if there are no components."""
    return sum(y.sum() * 0 for y in as_list(results)).double()


def assert_same_in_every_mode(function, oracle, inputs, writes=False):
    """With `writes`, the last input is written to a copy of the first."""

    def gradients(of):
        return reverse_derivative(of, inputs)

    def compare(mode, found, expected):
        assert_close(found[0](*found[1]), expected[0](*found[1]), mode, tolerance=1e-10)

    compare("values", (function, inputs), (oracle, inputs))
    compare("forward", forward_derivative(function, inputs), forward_derivative(oracle, inputs))
    found, expected = gradients(function), gradients(oracle)
    compare("reverse", found, expected)
    compare("reverse over reverse", reverse_derivative(*found), reverse_derivative(*expected))
    compare("forward over reverse", forward_derivative(*found), forward_derivative(*expected))

    smooth, chosen = smooth_part(function, inputs)
    cotangents = found[1][len(chosen) :]
    taped = pull_back_on_tape(smooth, chosen, cotangents)
    assert_close(taped, expected[0](*found[1]), "tape", tolerance=1e-10)

    batches = [
        crenel.stack([x, x * (1 - v.abs() / 4)])
        for x, v in zip(inputs, random_like(inputs, 6), strict=True)
    ]
    check_vmap(function, batches, [0] * len(inputs))
    with pytest.raises(RuntimeError, match="samples share") if writes else contextlib.nullcontext():
        check_vmap(function, inputs[:-1] + batches[-1:], [None] * (len(inputs) - 1) + [0])
    count = len(cotangents)
    check_vmap(found[0], batches + cotangents, [0] * len(inputs) + [None] * count, "vmap of vjp")


def check_against_components(batch, function, shapes, dtype=crenel.float64, writes=False):
    """Checks `function` against itself on each component, as a dense batch of one.

    Each operand's shape is written like "B j 4" (jagged), "B 1 4" (one entry per component) or
    "4" (shared).
    """
    make = Maker(dtype)
    specs = [shape.split() for shape in shapes]
    count = len(batch.lengths)
    inputs = [
        batch.values(make, *map(int, spec[2:]))
        if "j" in spec
        else make(*(count if size == "B" else int(size) for size in spec))
        for spec in specs
    ]

    def at_once(*tensors):
        pairs = zip(tensors, specs, strict=True)
        results = function(*(batch.jagged(x) if "j" in spec else x for x, spec in pairs))
        return [*pieces(results), checksum(results)]

    def part(x, spec, i):
        if "j" in spec:
            return batch.components(x)[i][None]
        return x[i : i + 1] if "B" in spec else x

    def one_by_one(*tensors):
        pairs = list(zip(tensors, specs, strict=True))
        each = [pieces(function(*(part(x, spec, i) for x, spec in pairs))) for i in range(count)]
        by_result = [piece for result in zip(*each, strict=True) for piece in result]
        return [*by_result, crenel.zeros((), dtype=crenel.float64)]

    assert_same_in_every_mode(at_once, one_by_one, inputs, writes)
