"""Reading and writing at positions, and through masks."""

import numpy as np

import crenel
from op_db.entry import Call, Op, Raises, floats, longs, on_a_copy, unless_destination_is_batched
from tensor_checks import ALL, NUMBERS, ORDERED

X = floats(2, 3)
CUBE = (2, 3, 4)
EVERY = slice(None)
WRITE = "method in_place"
MASK = [[True, False, True], [False, True, True]]
FAR = longs(1, 1) * (2**32 + 1)


def unless_last_is_shared(batched):
    """The `vmap_error` of an op whose shape depends on its last tensor."""
    return "vmap" if batched[-1] else None


def signed_ids(make, *shape, size):
    return make.ids(*shape, below=2 * size) - size


def keys(make):
    """A shape to index, a key, and the shape of values for it."""
    yield (3, 2), (signed_ids(make, 4, size=3),), (4, 2)
    yield CUBE, (make.ids(2, 1, below=2), EVERY, make.ids(3, below=4).int()), (3, 3)
    yield CUBE, (..., make.ids(3, below=3), [0, -1, 0]), (1, 3)
    yield CUBE, (MASK, slice(1, None, 2)), (4, 1)
    yield (2, 3), (True, EVERY, 1), ()
    yield (2, 3), (make.ids(0, below=2),), (3,)


def put(x, key, values, accumulate=False):
    if accumulate:
        np.add.at(x, key, values)
    else:
        x[key] = values
    return x


def puts(make):
    for accumulate in (False, True):
        yield Call(make(3, 2), (signed_ids(make, 5, size=3),), make(5, 2), accumulate)
        yield Call(make(2, 2), (make.ids(2, 1, below=2), make.ids(3, below=2)), make(3), accumulate)
        yield Call(make(3), (make.ids(below=3),), make(), accumulate)


def along(write):
    """The reference of an op on the slices that ids name."""

    def reference(x, dim, ids, source, **options):
        result = np.atleast_1d(x)
        write(result, (EVERY,) * (dim % result.ndim) + (ids.ravel(),), source, **options)
        return result.reshape(x.shape)

    return reference


def slice_writes(make):
    yield Call(make(3, 2), 0, make.ids(5, below=3), make(5, 2))
    yield Call(make(2, 3, 2), -2, make.ids(2, below=3).int(), make(2, 2, 2))
    yield Call(make(2, 3), 1, make.ids(0, below=3), make(2, 0))
    yield Call(make(), 0, make.ids(below=1), make())


def gather(x, dim, ids):
    table, grid = np.atleast_1d(x, ids)
    key = list(np.indices(grid.shape))
    key[dim] = grid
    return table[tuple(key)].reshape(ids.shape)


def gathers(make):
    yield Call(make(3), 0, make.ids(5, below=3))
    yield Call(make(*CUBE), 1, make.ids(2, 4, 3, below=3).int())
    yield Call(make(2, 3), -1, make.ids(2, 0, below=3))
    yield Call(make(), 0, make.ids(below=1))


def scatter_by(reduce, x, dim, ids, source, include_self=True):
    table, grid = np.atleast_1d(x, ids)
    source = (
        np.atleast_1d(source) if isinstance(source, np.ndarray) else np.full(grid.shape, source)
    )
    received = {}
    for position in np.ndindex(grid.shape):
        target = list(position)
        target[dim] = grid[position]
        received.setdefault(tuple(target), []).append(source[position])
    for target, values in received.items():
        table[target] = reduce(np.array([table[target]] * include_self + values))
    return table.reshape(x.shape)


def scatters(*args, **kwargs):
    def samples(make):
        yield Call(make(3), 0, make.ids(5, below=3), make(5), *args, **kwargs)
        yield Call(make(3, 3), -1, make.ids(2, 3, below=3).int(), make(3, 4), *args, **kwargs)
        yield Call(make(2), 0, make.ids(0, below=2), make(1), *args, **kwargs)
        yield Call(make(), 0, make.ids(below=1), make(), *args, **kwargs)

    return samples


def mean(values):
    return values.sum() // len(values) if values.dtype.kind == "i" else values.mean()


def scatter_reduction(name, reduce, dtypes):
    return Op(
        "scatter_reduce",
        lambda x, dim, ids, source, _, **options: scatter_by(
            reduce, x, dim, ids, source, **options
        ),
        lambda make: [*scatters(name)(make), *[*scatters(name, include_self=False)(make)][:2]],
        dtypes=dtypes,
        forms=f"{WRITE} out",
        variant=name,
        errors=[Raises(RuntimeError, "not 'add'", Call(X, 0, longs(1, 1), X, "add"))],
    )


def plain_scatters(make):
    yield from scatters()(make)
    yield Call(make(2, 3), 1, make.ids(2, 2, below=3), 1)
    for reduce in ("add", "multiply"):
        yield Call(make(2), 0, make.ids(3, below=2), make(3), reduce=reduce)


def scatter(x, dim, ids, source, reduce=None):
    combine = {None: lambda values: values[-1], "add": np.sum, "multiply": np.prod}[reduce]
    return scatter_by(combine, x, dim, ids, source)


def masked_scatter(x, mask, source):
    result, mask = (array.copy() for array in np.broadcast_arrays(x, mask))
    result[mask] = source.ravel()[: mask.sum()]
    return result


def masked_select(x, mask):
    x, mask = np.broadcast_arrays(x, mask)
    return x[mask]


def finding(name, reference, options=(), **fields):
    def samples(make):
        shapes = [(5,), CUBE, (), (2, 0)]
        inputs = [make(*shape).masked_fill(make.mask(*shape), 0) for shape in shapes]
        return [Call(x, **dict(options)) for x in inputs]

    return Op(
        name,
        reference,
        samples,
        result=lambda _: crenel.int64,
        vmap_error=unless_last_is_shared,
        **fields,
    )


OPS = [
    Op(
        "Tensor.__getitem__",
        lambda x, key: x[key],
        lambda make: [Call(make(*shape), key) for shape, key, _ in keys(make)],
        variant="tensors",
        errors=[
            Raises(IndexError, "index 4294967297", Call(X, (EVERY, FAR))),
            Raises(IndexError, "index -3", Call(X, [-3])),
            Raises(IndexError, "index 3", Call(X, ([0], [3]))),
            Raises(IndexError, "do not broadcast", Call(X, ([0, 1], [0, 1, 2]))),
            Raises(IndexError, "a mask of shape (3,)", Call(X, MASK[0])),
            Raises(IndexError, "too many", Call(X, (MASK, 0))),
            Raises(IndexError, "not float32", Call(X, floats(1))),
            Raises(IndexError, "got str", Call(X, "0")),
        ],
    ),
    Op(
        "Tensor.__setitem__",
        put,
        lambda make: [Call(make(*shape), key, make(*values)) for shape, key, values in keys(make)],
        variant="tensors",
        through=on_a_copy,
        vmap_error=unless_destination_is_batched,
        errors=[Raises(RuntimeError, "cannot write shape", Call(X, [0, 1], floats(2)))],
    ),
    Op(
        "index_put",
        put,
        puts,
        forms=WRITE,
        errors=[Raises(RuntimeError, "is int64", Call(X, (longs(1),), longs(3)))],
    ),
    Op("index_put_", put, puts, through=on_a_copy, vmap_error=unless_destination_is_batched),
    Op(
        "index_add",
        along(lambda x, key, source, alpha=1: put(x, key, source * alpha, accumulate=True)),
        lambda make: [
            *slice_writes(make),
            Call(make(2), 0, make.ids(2, below=2), make(2), alpha=make.dtype == crenel.bool or 2),
        ],
        forms=f"{WRITE} out",
        errors=[
            Raises(RuntimeError, "must have shape (1, 3)", Call(X, 0, longs(1), X)),
            Raises(IndexError, "index -1", Call(X, 0, -longs(2), X)),
            Raises(RuntimeError, "alpha", Call(longs(2), 0, longs(1), longs(1), alpha=0.5)),
        ],
    ),
    Op(
        "index_copy",
        along(put),
        slice_writes,
        forms=f"{WRITE} out",
        errors=[Raises(IndexError, "does not hold 1 slices", Call(X, 0, longs(1), X))],
    ),
    Op(
        "index_fill",
        along(put),
        lambda make: [
            Call(make(*CUBE), 1, signed_ids(make, 4, size=3), make()),
            Call(make(3), 0, make.ids(below=3), 1),
            Call(make(), -1, make.ids(1, below=1), 0),
        ],
        forms=WRITE,
        errors=[Raises(RuntimeError, "0-dim", Call(X, 0, longs(1), floats(1)))],
    ),
    Op(
        "gather",
        gather,
        gathers,
        forms="method out",
        errors=[
            Raises(RuntimeError, "index 4294967297", Call(X, 0, FAR)),
            Raises(RuntimeError, "index -1", Call(X, 0, -longs(1, 1))),
            Raises(RuntimeError, "no longer", Call(X, 0, longs(1, 4))),
            Raises(RuntimeError, "as many dims", Call(X, 0, longs(1))),
        ],
    ),
    Op(
        "take",
        np.take,
        lambda make: [
            Call(make(2, 3), signed_ids(make, 2, 2, size=6)),
            Call(make(), make.ids(below=1)),
            Call(make(0), make.ids(0, below=1)),
        ],
        forms="method out",
        errors=[Raises(IndexError, "index 6", Call(X, 6 * longs(1)))],
    ),
    Op(
        "take_along_dim",
        lambda x, ids, dim=None: np.take_along_axis(x, ids.ravel() if dim is None else ids, dim),
        lambda make: [
            Call(make(2, 3, 1), signed_ids(make, 1, 2, 2, size=3), 1),
            Call(make(2, 3), make.ids(2, 2, below=6)),
        ],
        forms="method out",
        errors=[Raises(RuntimeError, "index 2", Call(X, 2 * longs(1, 1), 0))],
    ),
    Op(
        "scatter",
        scatter,
        plain_scatters,
        forms=f"{WRITE} out",
        errors=[
            Raises(RuntimeError, "no shorter", Call(X, 0, longs(3, 1), X)),
            Raises(RuntimeError, "not 'sum'", Call(X, 0, longs(1, 1), X, reduce="sum")),
        ],
    ),
    Op(
        "scatter_add",
        lambda *args: scatter_by(np.sum, *args),
        scatters(),
        forms=f"{WRITE} out",
        errors=[Raises(RuntimeError, "index 4294967297", Call(X, 0, FAR, X))],
    ),
    scatter_reduction("sum", np.sum, ALL),
    scatter_reduction("prod", np.prod, ALL),
    scatter_reduction("mean", mean, NUMBERS),
    scatter_reduction("amax", np.max, ORDERED),
    scatter_reduction("amin", np.min, ORDERED),
    Op(
        "masked_fill",
        lambda x, mask, value: np.where(mask, value, x),
        lambda make: [
            Call(make(2, 3), make.mask(3), make()),
            Call(make(3), make.mask(2, 1), 1),
            Call(make(), make.mask(), 0),
        ],
        forms=WRITE,
        errors=[Raises(RuntimeError, "must be bool", Call(X, longs(3), 0))],
    ),
    Op(
        "masked_select",
        masked_select,
        lambda make: [
            Call(make(*shape), make.mask(*mask))
            for shape, mask in [(CUBE, CUBE), ((3,), (2, 1)), ((), ()), ((0, 2), (2,))]
        ],
        forms="method out",
        vmap_error=unless_last_is_shared,
    ),
    Op(
        "masked_scatter",
        masked_scatter,
        lambda make: [
            Call(make(2, 3), make.mask(3), make(4, 2)),
            Call(make(2), make.mask(2, 1), make(4)),
            Call(make(), make.mask(), make()),
            Call(make(0), make.mask(1), make(0)),
        ],
        forms=WRITE,
        errors=[Raises(RuntimeError, "selects 6 elements", Call(X, X > 0, floats(5)))],
    ),
    finding("nonzero", np.argwhere, forms="method out"),
    finding("argwhere", np.argwhere, forms="method"),
    finding(
        "nonzero",
        lambda x, as_tuple: np.atleast_1d(x).nonzero(),
        options={"as_tuple": True},
        forms="method",
        variant="as_tuple",
    ),
    finding("where", lambda x: np.atleast_1d(x).nonzero(), variant="condition"),
]
