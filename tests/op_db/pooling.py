"""Maxima and means over windows."""

import itertools
import math
from functools import partial

import numpy as np

import crenel
from op_db.convolution import per_dim
from op_db.entry import Call, Op, Raises, floats
from tensor_checks import FLOATS, REALS


def sliding_windows(size, taps, stride, padding, dilation, ceil_mode):
    """The positions in each window, those in the padding included."""
    steps = (size + 2 * padding - (taps - 1) * dilation - 1) / stride
    last = math.ceil(steps) if ceil_mode else math.floor(steps)
    starts = [at for at in np.arange(last + 1) * stride - padding if at < size]
    return [range(at, min(at + taps * dilation, size + padding), dilation) for at in starts]


def windows_of(x, rank, kernel_size, stride, padding, dilation, ceil_mode):
    options = (per_dim(v, rank) for v in (kernel_size, stride or kernel_size, padding, dilation))
    return [sliding_windows(*dim, ceil_mode) for dim in zip(x.shape[-rank:], *options, strict=True)]


def adaptive_windows(x, rank, output_size):
    sizes = zip(x.shape[-rank:], per_dim(output_size, rank), strict=True)
    return [
        [range(i * n // m, math.ceil((i + 1) * n / m)) for i in range(m)]
        for n, m in ((n, n if m is None else m) for n, m in sizes)
    ]


def pooled(x, windows, summarise):
    """`summarise` takes a window's elements, their flat positions, and its size with padding."""
    lead, sizes = x.shape[: -len(windows)], x.shape[-len(windows) :]
    flat = x.reshape(*lead, math.prod(sizes))
    positions = {place: i for i, place in enumerate(np.ndindex(sizes))}
    results = []
    for window in itertools.product(*windows):
        places = list(itertools.product(*window))
        inside = np.array([positions[place] for place in places if place in positions])
        results.append(summarise(flat[..., inside], inside, len(places)))
    return np.stack(results, -1).reshape(*lead, *map(len, windows))


def maxima(x, windows, return_indices):
    if return_indices:
        return pooled(x, windows, lambda values, places, _: places[values.argmax(-1)])
    return pooled(x, windows, lambda values, *_: values.max(-1))


def max_pool(
    rank, x, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, return_indices=False
):
    windows = windows_of(x, rank, kernel_size, stride, padding, dilation, ceil_mode)
    return maxima(x, windows, return_indices)


def avg_pool(rank, x, kernel_size, stride=None, padding=0, ceil_mode=False, **options):
    def mean(values, places, padded_size):
        size = padded_size if options.get("count_include_pad", True) else len(places)
        return values.sum(-1) / options.get("divisor_override", size)

    return pooled(x, windows_of(x, rank, kernel_size, stride, padding, 1, ceil_mode), mean)


def adaptive_max_pool(rank, x, output_size, return_indices=False):
    return maxima(x, adaptive_windows(x, rank, output_size), return_indices)


def adaptive_avg_pool(rank, x, output_size):
    return pooled(x, adaptive_windows(x, rank, output_size), lambda values, *_: values.mean(-1))


def image(make, rank, *lead):
    """Its elements are far enough apart for a maximum to be the same in every dtype."""
    shape = (*lead, *(2, 3, 5)[-rank:])
    return make.exactly(make.rng.permutation(math.prod(shape)).reshape(shape) / 8)


def sliding_calls(rank, make):
    yield Call(image(make, rank, 2, 1), 2)
    yield Call(image(make, rank, 1), (2, 2, 3)[-rank:], (1, 2, 3)[-rank:], 1, ceil_mode=True)
    yield Call(image(make, rank, 1), 2, ceil_mode=True)
    yield Call(image(make, rank, 0, 2), 1)


def max_pools(rank, make):
    yield from sliding_calls(rank, make)
    yield Call(image(make, rank, 1), 2, stride=1, padding=1, dilation=2)


def avg_pools(rank, make):
    yield from sliding_calls(rank, make)
    yield Call(image(make, rank, 1), 3, stride=2, padding=1, count_include_pad=False)
    yield Call(image(make, rank, 1), 1, divisor_override=-3)


def adaptive_pools(rank, make):
    yield Call(image(make, rank, 2, 1), 1)
    yield Call(image(make, rank, 1), (None, 4, 3)[-rank:])
    yield Call(image(make, rank, 0, 2), 2)


def sliding_errors(rank):
    x = floats(1, *[3] * rank)
    return [
        Raises(RuntimeError, "does not fit", Call(x, 4)),
        Raises(RuntimeError, "at most half", Call(x, 3, padding=2)),
        Raises(RuntimeError, "stride must be at least 1", Call(x, 2, stride=0)),
        Raises(RuntimeError, "too large", Call(x, 2**62)),
        Raises(RuntimeError, "no channels", Call(x[:0], 2)),
        Raises(RuntimeError, "without a batch", Call(x[0], 2)),
    ]


def adaptive_errors(rank):
    x = floats(1, *[3] * rank)
    return [
        Raises(RuntimeError, "at least 0", Call(x, -1)),
        Raises(RuntimeError, "but has 0", Call(x, ())),
        Raises(RuntimeError, "each spatial size", Call(x[..., :0], 1)),
    ]


def pool_op(reference, rank, samples, dtypes, errors, **options):
    name = f"nn.functional.{reference.__name__}{rank}d"
    return Op(
        name, partial(reference, rank), partial(samples, rank), dtypes, errors=errors, **options
    )


def with_indices(reference, rank, samples, dtypes, errors):
    yield pool_op(reference, rank, samples, dtypes, errors)
    yield pool_op(
        reference,
        rank,
        lambda *args: [Call(*c.args, **c.kwargs, return_indices=True) for c in samples(*args)],
        dtypes,
        (),
        result=lambda _: crenel.int64,
        through=lambda pool, *args, **kwargs: pool(*args, **kwargs)[1],
        variant="indices",
    )


def ops_of(rank):
    x = floats(1, *[1] * rank)
    only_padding = Raises(RuntimeError, "only padding", Call(x, 2, padding=1, dilation=2))
    no_divisor = Raises(RuntimeError, "may not be 0", Call(x, 1, divisor_override=0))
    averaged = (*FLOATS, crenel.int64)
    yield from with_indices(max_pool, rank, max_pools, REALS, [*sliding_errors(rank), only_padding])
    yield pool_op(avg_pool, rank, avg_pools, averaged, [*sliding_errors(rank), no_divisor])
    yield from with_indices(adaptive_max_pool, rank, adaptive_pools, FLOATS, adaptive_errors(rank))
    yield pool_op(adaptive_avg_pool, rank, adaptive_pools, FLOATS, adaptive_errors(rank))


OPS = [op for rank in (1, 2, 3) for op in ops_of(rank)]
