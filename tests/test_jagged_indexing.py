"""Reading and writing a jagged tensor at positions, against dense components or a padded twin."""

import numpy as np
import pytest

import crenel
from crenel import nested
from crenel.nn import functional as F
from jagged_checks import (
    BATCHES,
    Batch,
    assert_same_in_every_mode,
    check_against_components,
    pieces,
)
from tensor_checks import Maker, assert_close

X = "B j 3"
ENDS = crenel.tensor([0, -1, 0])
FIRST = crenel.tensor([0, 0])
COLUMNS = crenel.tensor([2, 0, 2])


def jagged(*components):
    return nested.nested_tensor(components)


def lists(tensor):
    return [part.tolist() for part in tensor.unbind()]


def columns(x):
    return (x > 0).long() * 2


def rows(x):
    """Positions along dim 1, with repeats."""
    return (crenel.ones_like(x).long().cumsum(1) - 1).flip(1) * (x > 0)


def assigned(key):
    def function(x, value):
        copy = x + value.sum() * 0
        copy[key] = value
        return copy

    return function


def reduced(x, y, dim, index):
    kinds = ("sum", "prod", "mean", "amax")
    return tuple(x.scatter_reduce(dim, index, y, k, include_self=k != "mean") for k in kinds)


CASES = {
    "columns": (lambda x: (x[..., COLUMNS], x.mT[:, COLUMNS, ::2], x[..., COLUMNS > 0]), X),
    "gather": (lambda x: (x.gather(1, rows(x)), x.mT.gather(1, columns(x).mT[:, :2, 1:])), X),
    "take_along": (lambda x: x.take_along_dim(-1 - rows(x)[..., :1], 1), X),
    "scatter": (lambda x, y: (x.scatter(1, rows(x), y), x.scatter(2, columns(x)[:, 1:], y)), X, X),
    "scatter_reduce": (lambda x, y: reduced(x, y, 1, rows(x)), X, X),
    "index_add": (lambda x, y: (x.index_add(2, COLUMNS, y), x.index_fill(2, FIRST, 5)), X, X),
    "assign_step": (assigned((slice(None), slice(None, None, 2))), X, "B 1 3"),
    "assign_columns": (assigned((..., COLUMNS)), X, X),
    "table": (lambda x, w: w[columns(x)], "B j", "3 2"),
    "search": (lambda x: (crenel.searchsorted(x.sort(2)[0], x), F.one_hot(columns(x), 3)), X),
    "search_ragged": (lambda x, w: crenel.searchsorted(x.sort(1)[0], w), "B j", "B 2"),
    "search_dense": (lambda x, w: crenel.searchsorted(w.sort(1)[0], x), "B j", "B 2"),
    "masked_scatter": (lambda x, y: x.mT.masked_scatter(COLUMNS[:, None] > 0, y), X, X),
}

NON_EMPTY_CASES = {
    "ends": (lambda x: (x[:, 0], x.mT.select(2, -1), x[:, ENDS], x[:, ENDS, COLUMNS]), X),
    "dense_index": (lambda x: (x.index_select(1, FIRST), x.gather(1, x.argmax(1, True))), X),
    "assign_last": (assigned((slice(None), -1)), X, "B 3"),
    "index_copy": (lambda x, w: (x.index_copy(1, FIRST, w), x.index_add(1, FIRST, w)), X, "B 2 3"),
    "scatter_dense": (lambda x, w: reduced(x, w, 1, x.argmax(1, True)), X, "B 2 3"),
}


@pytest.mark.parametrize("kind", ["empty_components", "empty_batch", "holey", "transposed"])
@pytest.mark.parametrize("name", CASES)
def test_an_op_at_positions_matches_a_loop(name, kind):
    function, *shapes = CASES[name]
    check_against_components(BATCHES[kind], function, shapes)


@pytest.mark.parametrize("kind", ["holey", "transposed"])
@pytest.mark.parametrize("name", NON_EMPTY_CASES)
def test_a_position_in_every_component_matches_a_loop(name, kind):
    function, *shapes = NON_EMPTY_CASES[name]
    check_against_components(BATCHES[kind], function, shapes)


# The ragged dim of [B, 2, 2, j] moved to this place, and the indices. Lengths are 3, 0, 1 and 2.
PUTS = {
    "elements": (1, [[0, 3, 0, 0], [2, -1, 0, -1], [1, 0, 1, 1], [0, 1, 1, 0]]),
    "rows": (1, [[[3], [0]], [1, -2]]),
    "middle": (2, [[2, -1, 2], [0, 1, 0], [0, 1, -1]]),
    "components": (1, [[3, 1, 0, 3]]),
    "components_in_a_grid": (3, [[[0], [2]], [1, 0, 1]]),
    "one_component": (3, [[0], [1, 0]]),
}


@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize("gap", [0, 1])
@pytest.mark.parametrize("name", PUTS)
def test_index_put_matches_writing_each_position_in_turn(name, gap, accumulate):
    (dim, indices), batch, make = PUTS[name], Batch((3, 0, 1, 2), gap), Maker()
    indices = [crenel.tensor(ids) for ids in indices]
    block = crenel.broadcast_tensors(*indices)
    rest = [1 if d == dim else 2 for d in range(len(indices), 4)]

    def at_once(values, new):
        return pieces(batch.jagged(values).movedim(1, dim).index_put(indices, new, accumulate))

    def in_turn(values, new):
        parts = [part.movedim(0, dim - 1).clone() for part in batch.components(values)]
        places = zip(*(ids.flatten().tolist() for ids in block), strict=True)
        for (i, *place), value in zip(places, new.reshape(-1, *rest), strict=True):
            parts[i][tuple(place)] = parts[i][tuple(place)] + value if accumulate else value
        return parts

    inputs = [batch.values(make, 2, 2), make(*block[0].shape, *rest)]
    assert_same_in_every_mode(at_once, in_turn, inputs)


@pytest.mark.parametrize("gap", [0, 2])
@pytest.mark.parametrize(("component", "position"), [(0, 2), (0, -3), (1, 0), (3, 0), (2, 2**62)])
def test_an_index_past_its_component_raises_before_anything_is_written(gap, component, position):
    values = crenel.zeros(14)
    x = Batch((2, 0, 3), gap).jagged(values)
    indices = crenel.tensor([0, component]), crenel.tensor([0, position])
    for use in (lambda: x.index_put_(indices, crenel.ones(2)), lambda: x[indices]):
        with pytest.raises(IndexError, match="out of bounds"):
            use()
    assert not values.any()


def test_assignment_reaches_the_values_and_leaves_the_holes():
    values = crenel.zeros(9)
    x = Batch((3, 1, 1), gap=1).jagged(values)
    x[:, -1] += 1
    x[[1]] = 2
    x[crenel.tensor([[0], [2]])] += 3
    x[x == 3] = crenel.tensor([5.0, 6.0])
    x[x == 2] = 7
    assert values.tolist() == [0, 5, 6, 4, 0, 7, 0, 4, 0]
    with pytest.raises(RuntimeError, match="equal lengths"):
        x[[0, 1]] = x[[1, 2]]


def test_vmap_maps_over_positions():
    x, ids = jagged([1, 2, 3], [4]), crenel.tensor([[0, 1], [0, 0]])
    positions = crenel.tensor([[-1, 0], [1, 0]])
    assert crenel.vmap(lambda i, k: x[i, k])(ids, positions).tolist() == [[3, 4], [2, 1]]


@pytest.mark.parametrize("dim", [1, 2])
def test_a_jagged_mask_selects_what_it_would_in_a_padded_twin(dim):
    batch, make = Batch((3, 0, 2), gap=1), Maker()
    x = batch.jagged(batch.values(make, 3)).movedim(1, dim)
    mask, source = x > 0, make(15)
    twin, twin_mask = x.to_padded_tensor(0), mask.to_padded_tensor(False)
    assert_close(mask.nonzero(), twin_mask.nonzero())
    assert_close(x[mask], twin[twin_mask])
    assert_close(pieces(x.masked_select(mask)), [part[part > 0] for part in x])
    scattered = x.masked_scatter(mask, source).to_padded_tensor(0)
    assert_close(scattered, twin.masked_scatter(twin_mask, source))
    with pytest.raises(RuntimeError, match="equal lengths"):
        x[mask.flip(0)]


def test_a_jagged_index_may_have_lengths_of_its_own():
    x, index = jagged([1, 2, 3], [4]), jagged([2], [0, 0])
    assert lists(x.gather(1, index)) == lists(x[[[0], [1]], index]) == [[3], [4, 4]]
    assert lists(x.to_padded_tensor(0).gather(1, index)) == [[3], [4, 4]]
    assert crenel.zeros(2, 3).scatter_add(1, index, index + 1.0).tolist() == [[0, 0, 3], [2, 0, 0]]
    assert lists(crenel.isin(x, index)) == [[False, True, False], [False]]
    with pytest.raises(RuntimeError, match="component 1, of length 1"):
        x.gather(1, jagged([0], [1]))
    with pytest.raises(RuntimeError, match="jagged"):
        x[:, index]


@pytest.mark.parametrize("accumulate", [False, True])
def test_rows_that_threads_share_out_are_written_in_order(accumulate):
    rng = np.random.default_rng(0)
    lengths, new = np.array([9000, 0, 700]), rng.normal(size=(5000, 40))
    components = rng.choice([0, 2], 5000)
    positions = rng.integers(lengths[components])
    expected = np.zeros((9700, 40))
    for row, value in zip(positions + 9000 * (components == 2), new, strict=True):
        expected[row] = expected[row] * accumulate + value

    x = Batch(tuple(lengths)).jagged(crenel.zeros(9700, 40, dtype=crenel.float64))
    x.index_put_(
        crenel.tensor(np.stack([components, positions])).unbind(), crenel.tensor(new), accumulate
    )
    assert np.array_equal(x.values().numpy(), expected)
