"""Convolution, pooling and padding along the ragged dim, with the awkward batches."""

import pytest

from crenel.nn import functional as F
from jagged_checks import BATCHES, Batch, check_against_components
from tensor_checks import Maker

X = "B j 4"
LONG = {"plain": Batch((5, 9, 4)), "holey": Batch((6, 4), gap=1)}

CASES = {
    "conv": (lambda x, w, b: F.conv1d(x.mT, w, b, padding=2), X, "2 4 3", "2"),
    "strided": (lambda x, w: F.conv1d(x.mT, w, stride=3, dilation=2, groups=2), X, "4 2 2"),
    "same": (lambda x, w: F.conv1d(x.mT, w, padding="same"), X, "1 4 4"),
    "long_stride": (lambda x, w: F.conv1d(x.mT, w, stride=10**9), X, "1 4 2"),
    "transposed": (lambda x, w: F.conv_transpose1d(x.mT, w, stride=2), X, "4 2 3"),
    "pools": (lambda x: (F.max_pool1d(x.mT, 2), F.adaptive_avg_pool1d(x.mT, 3)), X),
    "pad": (lambda x: (F.pad(x, (0, 0, 1, 2)), F.pad(x.mT, (2, 1), "reflect")), X),
}


@pytest.mark.parametrize("kind", LONG)
@pytest.mark.parametrize("name", CASES)
def test_a_window_stays_within_its_component(name, kind):
    function, *shapes = CASES[name]
    check_against_components(LONG[kind], function, shapes)


@pytest.mark.parametrize("batch", [BATCHES["empty_components"], Batch((0, 0)), Batch(())])
def test_an_empty_component_stays_empty(batch):
    make = Maker()
    x = batch.jagged(batch.values(make, 4)).mT
    for result in (F.conv1d(x, make(4, 4, 3), padding=1), F.avg_pool1d(x, 3, 1, 1)):
        assert result.shape == x.shape


def test_a_component_that_is_too_short_is_an_error():
    batch, make = Batch((4, 1)), Maker()
    x = batch.jagged(batch.values(make, 4)).mT
    with pytest.raises(RuntimeError, match="does not fit"):
        F.conv1d(x, make(1, 4, 3))
    with pytest.raises(RuntimeError, match="component 1"):
        F.max_pool1d(x, 3)
