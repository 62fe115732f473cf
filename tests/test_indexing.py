"""Indexing against NumPy, and what the op database's small samples cannot show."""

import numpy as np
import pytest

import crenel
from crenel.func import grad, vmap
from derivative_checks import check_forward, check_reverse, check_second_order, check_vmap
from tensor_checks import Maker, assert_close, scattered


def random_key(rng, shape):
    """Any mix of items for the first dims, an ellipsis, and items for the last dims."""
    block = tuple(rng.integers(0 if rng.random() < 0.1 else 1, 4, rng.integers(1, 3)))
    items, dim, has_ellipsis = [], 0, False
    while dim < len(shape) and rng.random() < 0.9:
        size = shape[dim]
        kind = rng.choice(["int", "slice", "ids", "ids", "mask", "none", "bool", "ellipsis"])
        if kind == "int" and size:
            items.append(int(rng.integers(-size, size)))
        elif kind == "ids" and size:
            sizes = [n if rng.random() < 0.7 else 1 for n in block[rng.integers(len(block)) :]]
            items.append(rng.integers(-size, size, sizes).astype(rng.choice(["int32", "int64"])))
        elif kind == "mask":
            items.append(rng.random(shape[dim : dim + rng.integers(1, 3)]) < 0.6)
            dim += items[-1].ndim - 1
        elif kind in ("none", "bool"):
            items.append(None if kind == "none" else bool(rng.random() < 0.8))
            continue
        elif kind == "ellipsis" and not has_ellipsis and dim + 1 < len(shape):
            has_ellipsis = True
            items.append(...)
            dim += rng.integers(len(shape) - dim)
        else:
            items.append(slice(*rng.choice([None, -5, -1, 0, 1, 2, 5], 2), rng.choice([None, 2])))
        dim += 1
    return (*items, *[slice(None)] * (len(shape) - dim if has_ellipsis else 0))


def numpy_index(array, key):
    """In PyTorch an integer selects first. In NumPy it broadcasts with the arrays, like them."""
    selects, rest = [], []
    for item in key:
        if type(item) is int:
            selects.append(item)
            continue
        rest.append(item)
        if item is ...:
            selects.append(...)
        elif isinstance(item, np.ndarray) and item.dtype == bool:
            selects += [slice(None)] * item.ndim
        elif item is not None and type(item) is not bool:
            selects.append(slice(None))
    return np.asarray(np.asarray(array[tuple(selects)])[tuple(rest)])


def in_any_form(rng, item):
    if not isinstance(item, np.ndarray):
        return crenel.tensor(item) if isinstance(item, int) and rng.random() < 0.3 else item
    forms = [item, scattered(crenel.from_numpy(item)), *([item.tolist()] if item.size else [])]
    return forms[rng.integers(len(forms))]


def random_cases(seed):
    """A shape, a key, and the flat positions that it selects, or None if it fails."""
    rng = np.random.default_rng(seed)
    for _ in range(400):
        shape = tuple(int(n) for n in rng.choice([0, 1, 2, 2, 3, 3, 4, 4], rng.integers(5)))
        key = random_key(rng, shape)
        try:
            places = numpy_index(np.arange(np.prod(shape, dtype=int)).reshape(shape), key)
        except IndexError:
            places = None
        yield shape, tuple(in_any_form(rng, item) for item in key), places


@pytest.mark.parametrize("seed", range(5))
def test_random_keys_read_what_numpy_reads(seed):
    make = Maker(seed=seed)
    for shape, key, places in random_cases(seed):
        x = scattered(make(*shape)).requires_grad_()
        if places is None:
            with pytest.raises(IndexError):
                x[key]
            continue
        assert_close(x[key], x.detach().numpy().ravel()[places], (shape, key))
        weights = make(*places.shape)
        expected = np.bincount(places.ravel(), weights.numpy().ravel(), x.numel()).reshape(shape)
        assert_close(crenel.autograd.grad(x[key], x, weights), expected, (shape, key))


@pytest.mark.parametrize("seed", range(5))
def test_random_keys_write_in_order_and_only_the_last_write_gets_the_gradient(seed):
    make = Maker(seed=seed)
    for shape, key, places in (case for case in random_cases(seed) if case[2] is not None):
        kept = places.shape[make.rng.integers(places.ndim + 1) :]
        x, value = make(*shape), make(*(n if make.rng.random() < 0.8 else 1 for n in kept))
        both = np.concatenate([x.numpy().ravel(), value.numpy().ravel()])
        origins = np.arange(x.numel())
        sources = np.arange(x.numel(), len(both)).reshape(value.shape)
        for place, source in np.broadcast(places, sources):
            origins[place] = source

        plain = scattered(x)
        plain[key] = value
        tracked = x.requires_grad_().clone()
        tracked[key] = value.requires_grad_()
        assert_close([plain, tracked], [both[origins].reshape(shape)] * 2, (shape, key))
        weights = make(*shape)
        found = crenel.cat(
            [g.flatten() for g in crenel.autograd.grad(tracked, (x, value), weights)]
        )
        assert_close(found, np.bincount(origins, weights.numpy().ravel(), len(both)), (shape, key))


def test_a_list_of_more_than_numbers_indexes_like_a_tuple_and_warns():
    x = crenel.arange(6).view(2, 3)
    with pytest.warns(UserWarning, match="like a tuple"):
        assert x[[[0, 1], [2, 0]]].tolist() == [2, 3]


WRITES = [
    lambda x, ids: x.__setitem__((slice(None), ids), 1),
    lambda x, ids: x.index_put_((ids * 0, ids), crenel.tensor(1.0), accumulate=True),
    lambda x, ids: x.index_fill_(1, ids, 1),
    lambda x, ids: x.index_add_(1, ids, crenel.ones(2, 2)),
    lambda x, ids: x.scatter_(1, ids[None], 1),
]


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("bad", [3, -4, 2**32 + 1, -(2**63)])
def test_an_index_out_of_range_raises_before_anything_is_written(write, bad):
    x = crenel.zeros(2, 3)
    with pytest.raises((IndexError, RuntimeError), match=f"index {bad} is out of bounds"):
        write(x, crenel.tensor([0, bad]))
    assert_close(x, np.zeros((2, 3)))


def test_a_write_reads_its_ids_and_values_before_it_changes_them():
    x = crenel.tensor([1, 2, 3, 0])
    x[x] = x * 100
    assert x.tolist() == [0, 100, 200, 300]
    x[[1, 2, 3]] = x[:3]
    assert x.tolist() == [0, 0, 100, 200]
    x[x >= 0] = x[2]
    assert x.tolist() == [100] * 4


def test_a_write_to_a_saved_tensor_is_noticed():
    x, factor = crenel.ones(3, requires_grad=True), crenel.ones(3)
    y = (x * factor).sum()
    factor[[0]] = 2
    with pytest.raises(RuntimeError, match="inplace"):
        y.backward()


def test_a_lookup_does_not_copy_its_table():
    table = crenel.arange(3.0).expand(2**40, 3).T
    assert table[[2, 0], [2**39, -1]].tolist() == [2, 0]
    assert table.index_select(1, crenel.tensor([2**39])).tolist() == [[0], [1], [2]]


def test_under_vmap_a_mask_can_be_assigned_one_value_but_not_read():
    def censor(x, row):
        x = x.clone()
        x[x < 0] = 0
        x[x[:, 0] > 1] = row
        return x

    make = Maker()
    check_vmap(censor, [make(5, 3, 2), make(5, 2)], [0, 0], "censor")
    with pytest.raises(RuntimeError, match="depends on the data"):
        vmap(lambda x: x[x < 0])(make(5, 3))


def test_under_vmap_a_0_dim_index_selects_as_an_integer_does():
    make = Maker()
    inputs = [make(2, 3, 2, 4), make.ids(5, below=2)]
    check_vmap(lambda x, i: x[i, :, [1, 0], [3, 3]], inputs, [None, 0], "before")
    check_vmap(lambda x, i: x[:, [2, 0], i, [3, 3]], inputs, [None, 0], "between")


def test_a_jagged_tensor_takes_a_jagged_mask():
    rows = [crenel.tensor([1.0, -2.0]), crenel.tensor([-3.0])]
    x = crenel.nested.nested_tensor(rows, layout=crenel.jagged)
    assert x.flip(1).tolist() == [[-2, 1], [-3]]
    assert x.masked_fill(x > 0, 7).tolist() == [[7, -2], [-3]]
    x[x < 0] = 0
    assert x.tolist() == [[1, 0], [0]]


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.diagonal(1),
        lambda x: x.T.diagonal(-1)[1:],
        lambda x: x.unfold(1, 2, 2),
        lambda x: x.unfold(0, 2, 1)[1],
    ],
)
def test_diagonals_and_windows_write_through(view):
    def scale(x, factor):
        y = x.clone()
        view(y).mul_(factor)
        return y

    make = Maker()
    inputs = [make(3, 4), make()]
    expected = inputs[0].numpy().copy()
    expected.ravel()[view(crenel.arange(12).view(3, 4)).numpy()] *= inputs[1].item()
    assert_close(scale(*inputs), expected)
    check_reverse(scale, inputs, "reverse")
    check_forward(scale, inputs, "forward")
    check_vmap(scale, [make(2, 3, 4), make(2)], [0, 0], "vmap")


def test_a_scattered_product_has_exact_derivatives_at_zeros():
    ids = crenel.tensor([0, 1, 0, 1, 2, 0, 1])
    inputs = [Maker().exactly(x) for x in ([2.0, 3.0, 0.0], [0.0, 0.0, 5.0, 0.0, 4.0, 7.0, 2.0])]
    for check in (check_reverse, check_forward, check_second_order):
        check(lambda x, source: x.scatter_reduce(0, ids, source, "prod"), inputs, check.__name__)


@pytest.mark.parametrize(
    ("include_self", "of_input", "of_source"),
    [(True, [0.25, 1], [0.25, 0.25, 0.25, 0]), (False, [0, 1], [1 / 3, 1 / 3, 1 / 3, 0])],
)
def test_ties_for_a_scattered_maximum_share_the_gradient(include_self, of_input, of_source):
    def total(x, source):
        ids = crenel.zeros(4, dtype=crenel.int64)
        return x.scatter_reduce(0, ids, source, "amax", include_self=include_self).sum()

    found = grad(total, (0, 1))(crenel.tensor([2.0, 0.0]), crenel.tensor([2.0, 2.0, 2.0, 1.0]))
    assert_close(found, [np.array(of_input), np.array(of_source)])


def test_nan_wins_a_scattered_extreme_sorts_last_and_equals_nothing():
    x = crenel.tensor([1, np.nan, 3, np.nan])
    for reduce in ("amax", "amin"):
        assert x[:1].scatter_reduce(0, crenel.tensor([0, 0, 0]), x, reduce).isnan().all()
    assert crenel.searchsorted(x.sort()[0], x + 1).tolist() == [1, 2, 2, 2]
    assert crenel.isin(x, x).tolist() == [True, False, True, False]
    assert_close(x.unique(), np.array([1, 3, np.nan, np.nan]))
    assert_close(x[:, None].expand(4, 2).unique(dim=0)[:, 1], np.array([1, 3, np.nan, np.nan]))


@pytest.mark.parametrize("dtype", [crenel.bfloat16, crenel.float32])
def test_many_small_terms_are_not_lost_in_a_sum(dtype):
    count, start = 2**12, 2.0**24 if dtype == crenel.float32 else 2.0**12
    ids = crenel.zeros(count, dtype=crenel.int64)
    total = crenel.full((1,), start, dtype=dtype).index_add(0, ids, crenel.ones(count, dtype=dtype))
    assert total.item() == start + count


def at_each_thread_count(compute):
    before = crenel.get_num_threads()
    try:
        for threads in (1, 2, 5):
            crenel.set_num_threads(threads)
            yield compute()
    finally:
        crenel.set_num_threads(before)


@pytest.mark.parametrize("shape", [(200_000,), (700, 300), (3000, 70), (40, 50, 110)])
@pytest.mark.parametrize("dim", [0, -1])
def test_large_reads_and_writes_match_numpy_at_any_thread_count(shape, dim):
    make = Maker(crenel.float32)
    x, source, ids = make(*shape), make(*shape), make.ids(*shape, below=shape[dim])
    rows = make.ids(shape[dim], below=shape[dim])
    key = list(np.indices(shape))
    key[dim] = ids.numpy()
    written, summed, by_rows = (x.numpy().copy() for _ in range(3))
    written[tuple(key)] = source.numpy()
    np.add.at(summed, tuple(key), source.numpy())
    np.add.at(by_rows.swapaxes(0, dim), rows.numpy(), source.numpy().swapaxes(0, dim))
    read = [x.numpy()[tuple(key)]] * 2 + [x.numpy().take(rows.numpy(), dim)]

    def compute():
        reads = x.gather(dim, ids), x[tuple(key)], x.index_select(dim, rows)
        scatters = x.scatter(dim, ids, source), x.scatter_add(dim, ids, source)
        return *reads, *scatters, x.index_add(dim, rows, source)

    for results in at_each_thread_count(compute):
        for found, expected in zip(results, [*read, written, summed, by_rows], strict=True):
            assert np.array_equal(found.numpy(), expected)


@pytest.mark.parametrize("share", [0.001, 0.5, 1])
def test_large_searches_match_numpy_at_any_thread_count(share):
    rng = np.random.default_rng(0)
    mask = rng.random((7, 131, 311)) < share
    edges, values = np.sort(rng.integers(0, 999, 1000)), rng.integers(-5, 1005, 9001)

    def compute():
        flags, sequence, wanted = map(crenel.from_numpy, (mask, edges, values))
        sides = [crenel.searchsorted(sequence, wanted, side=side) for side in ("left", "right")]
        return flags.nonzero(), flags.flatten().nonzero(), *sides

    sides = [edges.searchsorted(values, side) for side in ("left", "right")]
    for results in at_each_thread_count(compute):
        assert_close(results, [np.argwhere(mask), np.argwhere(mask.ravel()), *sides])


@pytest.mark.parametrize("position", [0, 40_001, 99_999])
@pytest.mark.parametrize("bad", [3, -4, 2**63 - 1, -(2**63)])
def test_one_bad_index_among_many_is_found(position, bad):
    ids = Maker().ids(100_000, below=6) - 3
    ids[position] = bad
    with pytest.raises(IndexError, match=f"index {bad} is out of bounds"):
        crenel.zeros(3)[ids]
