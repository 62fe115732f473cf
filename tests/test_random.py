"""Seeding, distributions, and random ops under vmap."""

import copy
import itertools
import math
import pickle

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
SAMPLERS = {
    "rand": lambda x, **kw: crenel.rand(x.shape, **kw),
    "randn": lambda x, **kw: crenel.randn(*x.shape, **kw),
    "rand_like": crenel.rand_like,
    "randn_like": crenel.randn_like,
    "normal": lambda x, **kw: crenel.normal(x, x, **kw),
    "normal_of_size": lambda x, **kw: crenel.normal(1, 2, x.shape, **kw),
    "randint": lambda x, **kw: crenel.randint(9, x.shape, **kw),
    "randint_like": lambda x, **kw: crenel.randint_like(x, -3, 9, **kw),
    "randperm": lambda x, **kw: crenel.randperm(len(x), **kw),
    "bernoulli": lambda x, **kw: crenel.bernoulli(x / 2, **kw),
    "multinomial": lambda x, **kw: x.view(4, -1).multinomial(20, **kw).flatten(),
    "replacing": lambda x, **kw: crenel.multinomial(x, len(x), True, **kw),
    "uniform_": lambda x, **kw: x.clone().uniform_(-1, 2, **kw),
    "normal_": lambda x, **kw: x.clone().normal_(1, 2, **kw),
    "log_normal_": lambda x, **kw: x.clone().log_normal_(**kw),
    "exponential_": lambda x, **kw: x.clone().exponential_(**kw),
    "cauchy_": lambda x, **kw: x.clone().cauchy_(**kw),
    "geometric_": lambda x, **kw: x.clone().geometric_(0.3, **kw),
    "bernoulli_": lambda x, **kw: x.clone().bernoulli_(**kw),
    "random_": lambda x, **kw: x.clone().random_(**kw),
    "init": lambda x, **kw: crenel.nn.init.kaiming_uniform_(x[None].clone(), **kw)[0],
}
DRAWS = {**SAMPLERS, "dropout": F.dropout, "attention": attention_dropout}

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


@pytest.mark.parametrize("draw", SAMPLERS.values(), ids=SAMPLERS)
def test_a_generator_draws_as_the_default_one_would_and_leaves_it_alone(draw):
    expected = with_seed(5, draw)
    state = crenel.get_rng_state()
    generator = crenel.Generator().manual_seed(5)
    assert draw(crenel.ones(1000), generator=generator).tolist() == expected
    assert generator.get_state().tolist() == state.tolist() == crenel.get_rng_state().tolist()


def test_a_saved_state_resumes_the_draws():
    generator = crenel.manual_seed(-1)
    assert generator is crenel.default_generator
    crenel.rand(3)
    state = crenel.get_rng_state()
    twins = [
        pickle.loads(pickle.dumps(generator)),
        copy.deepcopy(generator),
        crenel.Generator("cpu").set_state(state),
    ]
    expected = crenel.rand(5).tolist()
    assert crenel.seed() == crenel.initial_seed() != crenel.seed()
    crenel.set_rng_state(state)
    for twin in [*twins, generator]:
        assert twin.initial_seed() == 2**64 - 1
        assert crenel.rand(5, generator=twin).tolist() == expected


def test_a_state_from_elsewhere_is_refused():
    with pytest.raises(TypeError, match="uint8"):
        crenel.set_rng_state(crenel.zeros(16))
    with pytest.raises(RuntimeError, match="16 bytes"):
        crenel.set_rng_state(crenel.zeros(5056, dtype=crenel.uint8))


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


def assert_frequencies(outcomes, chances):
    """`outcomes` are positions in `chances`. Each count is within five standard errors."""
    counts = np.bincount(np.ravel(outcomes), minlength=len(chances))
    expected = counts.sum() * np.array(chances)
    assert np.all(abs(counts - expected) <= 5 * expected**0.5), (counts, expected)


def normal_cdf(z):
    return (1 + np.vectorize(math.erf)(z / 2**0.5)) / 2


@pytest.mark.parametrize("dtype", [crenel.float32, crenel.float64], ids=dtype_name)
@pytest.mark.parametrize(
    ("draw", "cdf"),
    [
        (lambda x: x.exponential_(3), lambda x: -np.expm1(-3 * x)),
        (lambda x: x.cauchy_(1, 2), lambda x: 0.5 + np.arctan((x - 1) / 2) / np.pi),
        (lambda x: x.log_normal_(1, 2), lambda x: normal_cdf((np.log(x) - 1) / 2)),
        (lambda x: crenel.normal(x.fill_(1), 2), lambda x: normal_cdf((x - 1) / 2)),
        (lambda x: crenel.normal(1, x.fill_(2)), lambda x: normal_cdf((x - 1) / 2)),
    ],
    ids=["exponential_", "cauchy_", "log_normal_", "normal_by_mean", "normal_by_std"],
)
def test_continuous_draws_follow_their_distribution(dtype, draw, cdf):
    quantiles = cdf(as_array(draw(crenel.empty(COUNT, dtype=dtype))))
    edges = np.array([0, 0.001, *np.arange(1, 10) / 10, 0.999, 1])
    assert_frequencies(np.searchsorted(edges[1:-1], quantiles), np.diff(edges))


# A remainder of 32 or 64 random bits would make one third of the wide ranges twice as likely.
@pytest.mark.parametrize(
    ("low", "third"), [(0, 1), (-5, 7), (0, 2**30), (-(2**63), 2**62), (2**63 - 4, 1)]
)
def test_integers_are_uniform_in_their_high_and_low_bits(low, third):
    drawn = crenel.randint(low, low + 3 * third, (COUNT,)).numpy().astype(object) - low
    assert_frequencies((drawn // third).astype(int), [1 / 3] * 3)
    assert_frequencies((drawn % 3).astype(int), [1 / 3] * 3)


@pytest.mark.parametrize(
    ("dtype", "last"),
    [(crenel.bool, 1), (crenel.uint8, 255), (crenel.int8, 127), (crenel.bfloat16, 256)],
)
def test_random_fills_the_integers_that_a_dtype_holds(dtype, last):
    drawn = crenel.empty(COUNT, dtype=dtype).random_().long().numpy()
    assert_frequencies(drawn, [1 / (last + 1)] * (last + 1))


def test_random_can_cover_all_of_int64():
    drawn = crenel.empty(COUNT, dtype=crenel.int64).random_(-(2**63), None).numpy()
    assert_frequencies((drawn >> 62) + 2, [1 / 4] * 4)


def test_coins_follow_their_own_probabilities():
    chances = [0, 0.001, 0.3, 1]
    flips = crenel.bernoulli(crenel.tensor(chances).expand(COUNT, 4)).long().numpy()
    for column, chance in zip(flips.T, chances, strict=True):
        assert_frequencies(column, [1 - chance, chance])
    halves = crenel.empty(COUNT, dtype=crenel.bfloat16).bernoulli_(0.001)
    assert_frequencies(halves.long().numpy(), [0.999, 0.001])


def test_geometric_counts_trials_and_refuses_to_overflow():
    trials = crenel.empty(COUNT, dtype=crenel.int32).geometric_(0.25).numpy()
    assert_frequencies(np.minimum(trials, 3), [0, 1 / 4, 3 / 16, 9 / 16])
    with pytest.raises(RuntimeError, match="does not fit"):
        crenel.empty(100, dtype=crenel.int8).geometric_(1e-4)


def assert_orders(orders, chance_of):
    """Each row of `orders` is a few distinct numbers below 5."""
    places = 5 ** np.arange(orders.shape[1])
    chances = np.zeros(5 * places[-1])
    for order in itertools.permutations(range(5), orders.shape[1]):
        chances[places @ order] = chance_of(order)
    assert_frequencies(orders.numpy() @ places, chances)


def test_every_permutation_is_equally_likely():
    shuffle = crenel.vmap(lambda _: crenel.randperm(5), randomness="different")
    assert_orders(shuffle(crenel.empty(COUNT // 4)), lambda order: 1 / 120)
    assert sorted(crenel.randperm(COUNT).tolist()) == list(range(COUNT))


@pytest.mark.parametrize("scale", [1, 2.0**1021, 2.0**-1070])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_multinomial_draws_each_next_position_in_proportion_among_the_rest(scale, count):
    weights = np.array([1.0, 2, 0, 4, 7])

    def chance_of(order):
        picked = weights[list(order)]
        return np.prod(picked / (weights.sum() - picked.cumsum() + picked))

    rows = crenel.tensor(weights * scale).expand(COUNT // 4, 5)
    assert_orders(crenel.multinomial(rows, count), chance_of)


def test_multinomial_with_replacement_follows_each_row():
    weights = np.array([[0, 1, 0, 5, 2, 0, 0], [9, 0, 0, 0, 0, 0.01, 1]])
    drawn = crenel.multinomial(crenel.tensor(weights), COUNT, replacement=True).numpy()
    for row, outcomes in zip(weights, drawn, strict=True):
        assert_frequencies(outcomes, row / row.sum())


def test_multinomial_without_replacement_favours_no_part_of_a_long_row():
    drawn = crenel.multinomial(crenel.ones(200, 5000), 50).numpy()
    assert all(len(set(row)) == 50 for row in drawn)
    assert_frequencies(drawn // 500, [0.1] * 10)


def test_draws_for_a_jagged_tensor_keep_its_lengths():
    jagged = crenel.nested.nested_tensor([crenel.ones(n, 2) for n in (3, 0, 1)])
    for name in ("rand_like", "randint_like", "normal", "bernoulli", "exponential_", "random_"):
        assert DRAWS[name](jagged).shape == jagged.shape


@pytest.mark.parametrize("name", ["rand", "randn", "randint", "dropout"])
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


@pytest.mark.parametrize(
    "name",
    [
        "rand_like",
        "randn_like",
        "randint_like",
        "normal",
        "bernoulli",
        "multinomial",
        "dropout",
        "attention",
    ],
)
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
