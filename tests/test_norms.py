"""Running statistics, and the norms, losses and bags on extreme, large or jagged input."""

import numpy as np
import pytest

import crenel
from crenel.nn import functional as F
from op_db.bags import embedding_bag
from tensor_checks import Maker, as_array, assert_close

make = Maker()


@pytest.mark.parametrize(
    ("norm", "variance"),
    [
        (lambda *args: F.batch_norm(*args, training=True), lambda x: x.var((0, 2), ddof=1)),
        (F.instance_norm, lambda x: x.var(2, ddof=1).mean(0)),
    ],
    ids=["batch_norm", "instance_norm"],
)
def test_training_moves_the_running_statistics_and_gives_them_no_graph(norm, variance):
    x, mean, var = make(4, 3, 5).requires_grad_(), make(3), make.positive(3)
    expected = [
        0.9 * as_array(mean) + 0.1 * as_array(x).mean((0, 2)),
        0.9 * as_array(var) + 0.1 * variance(as_array(x)),
    ]
    y = norm(x, mean, var)
    norm(x[:0], mean, var)
    assert_close([mean, var], expected)
    assert (mean.grad_fn, var.grad_fn) == (None, None)
    assert_close(y, norm(x, None, None))


def test_evaluation_leaves_the_running_statistics_alone():
    mean, var = crenel.zeros(3).double(), crenel.ones(3).double()
    F.batch_norm(make(4, 3), mean, var)
    assert (mean.tolist(), var.tolist()) == ([0] * 3, [1] * 3)


def test_under_vmap_each_sample_needs_running_statistics_of_its_own():
    def train(x, mean, var):
        return F.batch_norm(x, mean, var, training=True, momentum=1)

    x, means, variances = make(2, 4, 3), make(2, 3), make(2, 3)
    crenel.vmap(train)(x, means, variances)
    assert_close([means, variances], [as_array(x).mean(1), as_array(x).var(1, ddof=1)])
    with pytest.raises(RuntimeError, match="vmap"):
        crenel.vmap(train, (0, None, None))(x, means[0], variances[0])


@pytest.mark.parametrize(
    "norm",
    [
        lambda x, weight: F.batch_norm(x, None, None, weight, training=True),
        lambda x, weight: F.instance_norm(x, weight=weight),
        lambda x, weight: F.group_norm(x, 2, weight),
    ],
)
def test_a_large_mean_costs_little_accuracy_and_float32_weights_suit_a_half(norm):
    x, weight = (make(1, 2, 100_000) + 1000).float(), crenel.ones(2)
    values = as_array(x)
    expected = (values - values.mean(2, keepdims=True)) / values.std(2, keepdims=True)
    assert as_array(norm(x, weight)) == pytest.approx(expected, abs=2e-4)
    assert norm(x.half(), weight).dtype == crenel.float16


def test_halves_whose_squares_overflow_are_still_rescaled():
    x = crenel.full((1, 4), 60_000, dtype=crenel.float16)
    assert F.rms_norm(x, (4,)).tolist() == [[1] * 4]
    assert F.normalize(x).tolist() == [[0.5] * 4]
    assert F.cosine_similarity(x, -x).tolist() == [-1]


def test_a_zero_vector_normalizes_to_zero_with_a_finite_gradient():
    x = crenel.zeros(1, 3, requires_grad=True)
    y = F.normalize(x, eps=0.5)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([[0] * 3], [[2] * 3])


def test_a_saturated_sigmoid_gives_a_finite_loss_and_gradient():
    logits = crenel.tensor([-200.0, -90, 90, 200] * 2, requires_grad=True)
    losses = F.binary_cross_entropy(logits.sigmoid(), crenel.arange(8.0) // 4, reduction="none")
    losses.sum().backward()
    assert as_array(losses)[[0, 2, 3, 4, 6, 7]].tolist() == [0, 100, 100, 100, 0, 0]
    assert np.isfinite(as_array(logits.grad)).all()


def test_a_confident_logit_keeps_its_tiny_loss_and_zero_its_slope():
    logits = crenel.tensor([-30.0, 30, 0, 1e4], requires_grad=True)
    targets = crenel.tensor([0.0, 1, 1, 0])
    losses = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    losses.sum().backward()
    tiny = np.exp(-30)
    assert losses.tolist() == pytest.approx([tiny, tiny, np.log(2), 1e4], rel=1e-5, abs=0)
    assert logits.grad.tolist() == pytest.approx([tiny, -tiny, -0.5, 1], rel=1e-5, abs=0)


def test_an_infinite_error_has_hubers_slope():
    x = crenel.tensor([np.inf, -np.inf], requires_grad=True)
    F.huber_loss(x, crenel.zeros(2), "sum", 2).backward()
    assert x.grad.tolist() == [2, -2]


def test_an_impossible_class_adds_nothing_to_the_divergence():
    assert F.kl_div(crenel.tensor([-5.0, 0]), crenel.tensor([0.0, 1])).item() == 0


@pytest.mark.parametrize(
    "op",
    [
        lambda x: F.rms_norm(x, (3,), crenel.arange(3.0).double()),
        lambda x: F.normalize(x, dim=-1),
        lambda x: F.cosine_similarity(x, x.exp(), -1),
        lambda x: F.cosine_similarity(x, crenel.ones(3), -1),
        lambda x: F.huber_loss(x, x.sin(), "none"),
        lambda x: F.binary_cross_entropy(x.sigmoid(), x.cos().abs(), reduction="none"),
        lambda x: F.binary_cross_entropy_with_logits(x, x.sigmoid(), reduction="none"),
    ],
)
def test_a_jagged_tensor_matches_its_components(op):
    parts = [make(n, 3) for n in (3, 0, 5)]
    assert_close(op(crenel.nested.nested_tensor(parts)).unbind(), [op(x) for x in parts])


def test_a_jagged_batch_is_normalised_and_averaged_over_all_its_tokens():
    x, weight = crenel.nested.nested_tensor([make(n, 3) for n in (3, 0, 5)]), make(3)
    found = F.batch_norm(x.transpose(1, 2), None, None, weight, training=True).transpose(1, 2)
    assert_close(found.values(), F.batch_norm(x.values(), None, None, weight, training=True))
    assert_close(F.l1_loss(x, x.sin()), F.l1_loss(x.values(), x.values().sin()))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_many_bags_match_a_loop_whether_jagged_or_with_offsets(mode):
    offsets = crenel.tensor(np.cumsum([0, *make.rng.integers(0, 30, 500), 5000]))
    ids, table = make.ids(int(offsets[-1]), below=100), make(100, 20)
    options = {"mode": mode, "padding_idx": 7, "include_last_offset": True}
    expected = embedding_bag(ids.numpy(), table.numpy(), offsets.numpy(), **options)
    jagged = crenel.nested.nested_tensor_from_jagged(ids, offsets)
    assert_close(F.embedding_bag(ids, table, offsets, **options), expected, tolerance=1e-10)
    assert_close(F.embedding_bag(jagged, table, **options), expected, tolerance=1e-10)


def test_a_nan_in_the_padding_row_reaches_no_bag_or_gradient():
    table = crenel.tensor([[np.nan], [2.0]], requires_grad=True)
    factors = crenel.tensor([[5.0, 3]], requires_grad=True)
    options = {"mode": "sum", "per_sample_weights": factors, "padding_idx": 0}
    total = F.embedding_bag(crenel.tensor([[0, 1]]), table, **options)
    total.sum().backward()
    assert (total.item(), table.grad.tolist(), factors.grad.tolist()) == (6, [[0], [3]], [[0, 2]])


def test_a_bag_limits_the_norms_of_its_own_rows_in_the_table():
    table = crenel.tensor([[3.0, 4], [0.3, 0.4], [6, 8]], requires_grad=True)
    F.embedding_bag(crenel.tensor([[0, 0, 1]]), table, max_norm=1)
    assert_close(table, np.array([[0.6, 0.8], [0.3, 0.4], [6, 8]]))
