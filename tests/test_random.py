"""Seeding, distributions, and random ops under vmap."""

import numpy as np
import pytest

import crenel
from crenel.nn import functional as F
from tensor_checks import COMPLEX, FLOATS, as_array, assert_close, dtype_name

COUNT = 200_000
# Five standard errors of a mean of COUNT draws of variance 1.
NOISE = 5 / COUNT**0.5


def attention_dropout(x):
    tokens = x.view(4, -1, 25)
    return F.scaled_dot_product_attention(tokens, tokens, tokens, dropout_p=0.5).reshape(x.shape)


# Each takes ones of the shape and dtype to draw.
DRAWS = {
    "rand": lambda x: crenel.rand(x.shape),
    "randn": lambda x: crenel.randn(x.shape),
    "rand_like": crenel.rand_like,
    "randn_like": crenel.randn_like,
    "uniform_": lambda x: x.clone().uniform_(-1, 2),
    "normal_": lambda x: x.clone().normal_(1, 2),
    "dropout": F.dropout,
    "attention": attention_dropout,
}

each_draw = pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)


@pytest.fixture(autouse=True)
def _seeded():
    crenel.manual_seed(0)


def with_seed(seed, draw, size=1000):
    crenel.manual_seed(seed)
    return draw(crenel.ones(size)).tolist()


@each_draw
def test_a_seed_fixes_the_draws_and_each_draw_is_new(draw):
    first = with_seed(7, draw)
    second = draw(crenel.ones(1000)).tolist()
    assert crenel.initial_seed() == 7
    assert first == with_seed(7, draw) != second
    assert with_seed(8, draw) not in (first, second)


@each_draw
def test_draws_do_not_depend_on_the_thread_count(draw):
    threads = crenel.get_num_threads()
    results = []
    try:
        for count in (1, 2, 3):
            crenel.set_num_threads(count)
            results.append(with_seed(1, draw, size=100_100))
    finally:
        crenel.set_num_threads(threads)
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-2, 6)])
def test_uniform_draws_fill_their_half_open_range_evenly(dtype, low, high):
    drawn = as_array(crenel.empty(COUNT, dtype=dtype).uniform_(low, high))
    assert low <= drawn.min()
    assert drawn.max() < high
    shares = np.histogram(drawn, 8, (low, high))[0] / COUNT
    assert shares == pytest.approx(1 / 8, abs=NOISE / 3)


@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
def test_normal_draws_have_the_right_moments(dtype):
    z = (as_array(crenel.empty(COUNT, dtype=dtype).normal_(1, 2)) - 1) / 2
    for power, moment, variance in [(1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)]:
        assert (z**power).mean() == pytest.approx(moment, abs=NOISE * variance**0.5)


@pytest.mark.parametrize("dtype", COMPLEX, ids=dtype_name)
def test_complex_draws_have_independent_parts(dtype):
    z = as_array(crenel.randn(COUNT, dtype=dtype))
    assert np.cov(z.real, z.imag) == pytest.approx(np.eye(2) / 2, abs=NOISE)
    assert as_array(crenel.rand(COUNT, dtype=dtype)).mean() == pytest.approx(0.5 + 0.5j, abs=NOISE)


@pytest.mark.parametrize("name", ["rand", "randn", "dropout"])
def test_neighbours_and_successive_draws_are_uncorrelated(name):
    first, second = (as_array(DRAWS[name](crenel.ones(COUNT))) for _ in range(2))
    rows = [first, second, np.roll(first, 1), np.roll(first, 16)]
    assert np.corrcoef(rows) == pytest.approx(np.eye(4), abs=NOISE)


@pytest.mark.parametrize("p", [0.01, 0.3, 0.9])
def test_dropout_keeps_the_mean_and_its_gradient_is_its_mask(p):
    x = crenel.ones(COUNT, requires_grad=True)
    y = F.dropout(x, p)
    y.sum().backward()
    assert y.mean().item() == pytest.approx(1, abs=NOISE * (p / (1 - p)) ** 0.5)
    assert np.unique(as_array(y)) == pytest.approx([0, 1 / (1 - p)])
    assert_close(x.grad, y)


def distinct(samples):
    return len({tuple(row) for row in samples.flatten(0, -2).tolist()})


@each_draw
def test_vmap_draws_as_its_randomness_says(draw):
    batch = crenel.ones(3, 1000)
    with pytest.raises(RuntimeError, match="randomness"):
        crenel.vmap(draw)(batch)
    assert distinct(crenel.vmap(draw, randomness="different")(batch)) == 3
    expected = with_seed(2, draw)
    crenel.manual_seed(2)
    assert crenel.vmap(draw, randomness="same")(batch).tolist() == [expected] * 3


@each_draw
@pytest.mark.parametrize(("outer", "rows"), [("same", 1), ("different", 2)])
@pytest.mark.parametrize(("inner", "columns"), [("same", 1), ("different", 3)])
def test_each_level_of_vmap_has_its_own_randomness(draw, outer, rows, inner, columns):
    mapped = crenel.vmap(crenel.vmap(draw, randomness=inner), randomness=outer)
    assert distinct(mapped(crenel.ones(2, 3, 1000))) == rows * columns


@pytest.mark.parametrize("name", ["rand_like", "randn_like", "dropout", "attention"])
def test_samples_draw_differently_for_a_tensor_that_they_share(name):
    shared = crenel.ones(1000)
    mapped = crenel.vmap(lambda _: DRAWS[name](shared), randomness="different")
    assert distinct(mapped(crenel.ones(3))) == 3


def test_each_sample_is_differentiated_through_its_own_mask():
    def loss(x):
        dropped = F.dropout(x)
        return dropped.sum(), dropped

    per_sample = crenel.vmap(crenel.func.grad(loss, has_aux=True), randomness="different")
    gradients, masks = per_sample(crenel.ones(3, 100))
    assert distinct(masks) == 3
    assert_close(gradients, masks)
