"""Ops that cut, join, reorder or pad a jagged tensor, against a loop over dense components."""

import pytest

import crenel
from crenel import nested
from jagged_checks import (
    BATCHES,
    Batch,
    assert_same_in_every_mode,
    check_against_components,
    checksum,
    pieces,
)
from tensor_checks import ALL, Maker, assert_close, dtype_name

X = "B j 3"
HEADS = "B j 2 3"
MIXED = Batch((3, 0, 1, 4))

each_batch = pytest.mark.parametrize("batch", BATCHES.values(), ids=BATCHES)


def jagged(*components):
    return nested.nested_tensor(components)


def lists(tensor):
    return [part.tolist() for part in tensor.unbind()]


def shifted_right(x):
    copy = x.clone()
    copy[:, 1:] = x[:, :-1]
    copy.mT[..., :1].mul_(3)
    return copy


CASES = {
    "slice": (lambda x: (x[:, :2], x[:, 1:], x[:, -2:-1], x.mT[..., 1:-1], x[:, 9:]), X),
    "step": (lambda x: (x[:, ::2], x.mT[..., 1::3]), X),
    "flip_and_roll": (lambda x: (x.flip(1), x.mT.flip(1, 2), x.roll(1, 1), x.mT.roll(-5, 2)), X),
    "repeat": (lambda x: (x.repeat(1, 2, 2), x.mT.repeat_interleave(2, 2)), X),
    "tensor_split": (lambda x: (*x.tensor_split(3, 1), *x.mT.tensor_split([1, 3], 2)), X),
    "cat": (lambda x, y: (crenel.cat([x, y[:, 1:], x], 1), crenel.cat([x.mT, y.mT], 2)), X, X),
    "cat_dense": (lambda x, w: (crenel.cat([w, x], 1), crenel.cat([x.mT, w.mT], 2)), X, "B 2 3"),
    "flatten": (lambda x: (x.flatten(1), x.flatten(1, 2), x.movedim(1, 3).flatten(2)), HEADS),
    "flatten_heads": (lambda x: x.transpose(1, 2).flatten(1), HEADS),
    "broadcast": (crenel.broadcast_tensors, "B j 1", "B 1 3", "3"),
    "write_to_slices": (shifted_right, X),
}


@each_batch
@pytest.mark.parametrize("name", CASES)
def test_an_op_within_components_matches_a_loop(name, batch):
    function, *shapes = CASES[name]
    check_against_components(batch, function, shapes)


def picking(*ids):
    return lambda parts: [parts[i] for i in ids]


# Each is a function of the jagged tensor, and the same of a list of its components.
ACROSS = {
    "slice": (lambda x: x[1:], picking(1, 2, 3)),
    "step": (lambda x: x[::3], picking(0, 3)),
    "nothing": (lambda x: x[2:2], picking()),
    "narrow": (lambda x: x.narrow(0, -2, 1), picking(2)),
    "split": (lambda x: crenel.cat(x.split([1, 3])[::-1]), picking(1, 2, 3, 0)),
    "chunk": (lambda x: x.chunk(2)[1], picking(2, 3)),
    "flip": (lambda x: x.flip(0), picking(3, 2, 1, 0)),
    "roll": (lambda x: x.roll(1, 0), picking(3, 0, 1, 2)),
    "repeat": (lambda x: x[2:].repeat(2, 1, 1), picking(2, 3, 2, 3)),
    "interleave": (
        lambda x: x.repeat_interleave(crenel.tensor([2, 1, 0, 1]), 0),
        picking(0, 0, 1, 3),
    ),
    "ids": (lambda x: x[[3, 0, -1]], picking(3, 0, 3)),
    "mask": (lambda x: x[crenel.tensor([True, True, False, True])], picking(0, 1, 3)),
    "index_select": (lambda x: x.mT.index_select(0, crenel.tensor([2, 2])).mT, picking(2, 2)),
    "rows": (lambda x: x.flatten(0, 1)[None], lambda parts: [crenel.cat(parts)]),
    "all": (lambda x: x.mT.ravel()[None], lambda ps: [crenel.cat([p.mT.flatten() for p in ps])]),
    "heads": (lambda x: x.mT.flatten(0, 1), lambda parts: [c for p in parts for c in p.unbind(1)]),
}


@pytest.mark.parametrize("gap", [0, 1])
@pytest.mark.parametrize("name", ACROSS)
def test_an_op_across_components_matches_one_on_their_list(name, gap):
    batch, (function, oracle) = Batch(MIXED.lengths, gap), ACROSS[name]

    def at_once(values):
        result = function(batch.jagged(values))
        return [*pieces(result), checksum(result)]

    def listed(values):
        return [*oracle(batch.components(values)), crenel.zeros((), dtype=crenel.float64)]

    assert_same_in_every_mode(at_once, listed, [batch.values(Maker(), 3)])


def test_slices_of_the_batch_dim_and_the_ragged_dim_write_through():
    x = jagged([1, 1, 1], [2], [3, 3])
    x[::2][:, -1:].add_(10)
    x[1:].narrow(1, 0, 1).neg_()
    x.split(2, 1)[1].mul_(2)
    assert lists(x) == [[1, 1, 22], [-2], [-3, 13]]
    x.flatten(0, 1).zero_()
    assert lists(x) == [[0, 0, 0], [0], [0, 0]]


def test_parts_of_the_ragged_dim_are_empty_where_a_component_has_run_out():
    x = jagged([1, 2, 3, 4, 5], [6])
    assert [lists(part) for part in x.split(2, 1)] == [[[1, 2], [6]], [[3, 4], []], [[5], []]]
    assert [lists(part) for part in x.chunk(2, 1)] == [[[1, 2, 3], [6]], [[4, 5], []]]
    assert [part.tolist() for part in x[:, -1:].unbind(1)] == [[5, 6]]
    for cut in (lambda: x.narrow(1, 0, 2), lambda: x.split([1, 4], 1), lambda: x.unbind(1)):
        with pytest.raises(RuntimeError, match=r"past the end|no one size"):
            cut()


def padded_by_hand(parts, length, padding):
    return [crenel.cat([p, p.new_full((length - len(p), *p.shape[1:]), padding)]) for p in parts]


@each_batch
def test_padding_matches_a_loop(batch):
    longest = max(batch.lengths, default=0)

    def at_once(values):
        x = batch.jagged(values)
        results = (
            x.to_padded_tensor(-2.0),
            nested.to_padded_tensor(x.mT, 0.0, (len(x), 3, longest + 1)).mT,
        )
        return [*pieces(results), checksum(results)]

    def by_hand(values):
        parts = batch.components(values)
        padded = padded_by_hand(parts, longest, -2.0) + padded_by_hand(parts, longest + 1, 0.0)
        return [*padded, crenel.zeros((), dtype=crenel.float64)]

    assert_same_in_every_mode(at_once, by_hand, [batch.values(Maker(), 3)])


@pytest.mark.parametrize("dtype", ALL, ids=dtype_name)
@pytest.mark.parametrize("transposed", [False, True])
def test_a_batch_that_threads_share_survives_padding_and_back(dtype, transposed):
    batch = Batch((700, 0, 1, 333, 0))
    x = batch.jagged(Maker(dtype)(1034, 40))
    padded = x.mT.to_padded_tensor(1) if transposed else x.to_padded_tensor(1)
    assert padded.is_contiguous()
    back = nested.narrow(padded, 1 + transposed, 0, crenel.tensor(batch.lengths)).contiguous()
    if transposed:
        padded, back = padded.mT, back.mT
    assert_close(padded.unbind(), padded_by_hand(x.unbind(), 700, 1))
    assert_close(back.values(), x.values())


def test_two_ragged_dims_are_both_padded():
    x = jagged([[1.0], [2.0]], [[3.0]])
    assert (x @ x[:, -1:].mT).to_padded_tensor(-1).tolist() == [[[2], [4]], [[9], [-1]]]
    assert (x @ x.mT).to_padded_tensor(0).tolist() == [[[1, 2], [2, 4]], [[9, 0], [0, 0]]]


def test_output_size_may_grow_any_dim_but_cut_none():
    x = jagged([[1], [2]], [[3]])
    assert x.to_padded_tensor(9, (3, 2, 2)).tolist() == [
        [[1, 9], [2, 9]],
        [[3, 9], [9, 9]],
        [[9, 9], [9, 9]],
    ]
    for size in [(2, 1, 1), (1, 2, 1), (2, 2), (2, -1, 1)]:
        with pytest.raises(RuntimeError, match="cut off"):
            x.to_padded_tensor(0, size)
    with pytest.raises(RuntimeError, match="needs a jagged tensor"):
        crenel.ones(2).to_padded_tensor(0)


def test_constructors_keep_the_graph():
    start, length = crenel.tensor([1, 0, -2]), crenel.tensor([2, 0, 2], dtype=crenel.int32)
    mask = crenel.tensor([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0]]).bool()

    def at_once(x):
        return pieces(
            (
                nested.as_nested_tensor([x[0], x[1, :1]]),
                nested.as_nested_tensor(x, layout=crenel.jagged),
                nested.narrow(x, 1, start, length),
                nested.narrow(x.mT, 2, 1, 2),
                nested.masked_select(x[..., 0], mask),
            )
        )

    def by_hand(x):
        selected = [row[keep] for row, keep in zip(x[..., 0], mask, strict=True)]
        narrowed = [x[0, 1:3], x[1, :0], x[2, 2:], *x.mT[..., 1:3]]
        return [x[0], x[1, :1], *x, *narrowed, *selected]

    assert_same_in_every_mode(at_once, by_hand, [Maker()(3, 4, 2)])


def test_narrow_views_the_padded_tensor_and_checks_each_length():
    padded = crenel.zeros(2, 3)
    nested.narrow(padded, 1, crenel.tensor([1, 0]), crenel.tensor([2, 1])).fill_(1)
    nested.as_nested_tensor(padded).add_(1)
    assert padded.tolist() == [[1, 2, 2], [2, 1, 1]]
    for start, length in [(2, 2), (0, -1), (-4, 1), (2**62, 2**62)]:
        with pytest.raises(RuntimeError, match="do not fit"):
            nested.narrow(padded, 1, start, length)
    with pytest.raises(RuntimeError, match="one for each"):
        nested.narrow(padded, 1, 0, crenel.tensor([1, 1, 1]))


def test_a_last_length_may_reach_past_the_last_offset():
    offsets, lengths = crenel.tensor([0, 2, 2]), crenel.tensor([2, 3])
    x = nested.nested_tensor_from_jagged(crenel.ones(5), offsets, lengths)
    assert x.sum(1).tolist() == [2, 3]


def test_factories_take_a_ragged_size():
    x = jagged([[1.0, 1.0]] * 3, [[1.0, 1.0]])[:, 1:]
    count, j, _ = x.shape
    assert lists(crenel.zeros(x.shape)) == [[[0, 0], [0, 0]], []]
    assert lists(x.new_full((count, 1, j), 7)) == [[[7, 7]], [[]]]
    assert lists(crenel.ones(count, j, layout=crenel.jagged)) == [[1, 1], []]
    for made in (crenel.randn(x.shape), crenel.randint(3, x.shape), crenel.rand_like(x)):
        assert (made + x).shape == x.shape
    for sizes in [(j, 2), (count + 1, j), (count, j, j)]:
        with pytest.raises(RuntimeError, match="ragged size"):
            crenel.zeros(sizes)


def test_repr_shows_each_component():
    assert repr(jagged([1, 2], [3])) == "nested_tensor([\n  [1, 2],\n  [3]\n], size=(2, j))"


@pytest.mark.parametrize("dtype", [crenel.float16, crenel.float32, crenel.float64], ids=dtype_name)
def test_unbind_gives_views_and_zero_gradients_for_unused_components(dtype):
    x = nested.nested_tensor([[1, 2], [3], [4, 5]], dtype=dtype, requires_grad=True)
    x.unbind()[2].square().sum().backward()
    assert (lists(x.grad), x.grad.dtype) == ([[0, 0], [0], [8, 10]], dtype)

    y = crenel.zeros_like(x)
    y.unbind()[1].add_(1.0)
    assert lists(y) == [[0, 0], [1], [0, 0]]
    assert lists(y.fill_(2)) == [[2, 2], [2], [2, 2]]
    assert lists(y.copy_(x.detach())) == lists(x)
    with pytest.raises(RuntimeError, match="equal lengths"):
        y.copy_(x.detach().roll(1, 0))


@pytest.mark.parametrize("transposed", [False, True])
def test_an_operand_per_component_reaches_every_row_of_a_large_batch(transposed):
    batch, make = Batch((900, 0, 1, 500), transposed=transposed), Maker()
    x, w, bias = batch.jagged(batch.values(make, 32)), make(4, 1, 32), make(1, 1, 32)
    parts = list(enumerate(x.unbind()))
    assert_close(pieces(w - x), [w[i] - part for i, part in parts])
    assert_close(pieces(x.mT > w.mT), [part.mT > w[i].mT for i, part in parts])
    assert_close(pieces(x.lerp(bias, w)), [part.lerp(bias[0], w[i]) for i, part in parts])
