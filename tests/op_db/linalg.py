"""Linear algebra. Inputs are well conditioned, with values that are well apart."""

from dataclasses import replace
from functools import partial

import numpy as np

import crenel
from op_db import statistics
from op_db.entry import Call, Op, Raises, floats, to_real
from tensor_checks import ALL, COMPLEX, INEXACT, NUMBERS, as_array

LAPACK = (crenel.float32, crenel.float64, *COMPLEX)
LinAlgError = crenel.linalg.LinAlgError
SQUARES = [(3, 3), (2, 2, 2), (0, 0)]
RECTANGLES = [(3, 2), (2, 2, 3), (0, 2)]
NANS = floats(2, 2) * np.nan
NOT_SQUARE = Raises(RuntimeError, "square", Call(floats(2, 3)))
NOT_A_MATRIX = Raises(RuntimeError, "at least 2 dims", Call(floats(3)))
NOT_FINITE = Raises(LinAlgError, "NaN or inf", Call(NANS))


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def noise(make, shape):
    return as_array(make(*shape, low=-1, high=1)) / 6


def regular(make, *shape):
    """Has a diagonal of 1, 2, 3 and so on, with little beside it."""
    diagonal = np.eye(*shape[-2:]) * np.arange(1, shape[-1] + 1)
    return make.exactly(diagonal + noise(make, shape))


def pivoted(make, *shape):
    return regular(make, *shape).flip(-2)


def each(matrices, shapes, *options):
    return lambda make: [
        Call(matrices(make, *shape), **option) for shape in shapes for option in options or [{}]
    ]


def hermitian(a):
    return a + a.mH if isinstance(a, crenel.Tensor) else a + adjoint(a)


def of_hermitian(op, a, **options):
    return op(hermitian(a), **options)


def triangle(a, upper, unit=False):
    a = np.triu(a) if upper else np.tril(a)
    return np.where(np.eye(a.shape[-1]), 1, a) if unit else a


def solve(a, b, left=True):
    if b.ndim == 1 or b.shape == a.shape[:-1]:
        return (np.linalg.inv(a) @ b[..., None])[..., 0]
    return np.linalg.inv(a) @ b if left else b @ np.linalg.inv(a)


def systems(make):
    for a, b in [((3, 3), (3, 2)), ((3, 3), (3,)), ((2, 2, 2), (2, 2)), ((2, 2), (2, 2, 1))]:
        yield Call(pivoted(make, *a), make(*b))
    yield Call(pivoted(make, 2, 1, 2, 2), make(2, 3, 2), left=False)
    yield Call(pivoted(make, 2, 2), make(2, 0))


def solve_triangular(a, b, upper, left=True, unitriangular=False):
    inverse = np.linalg.inv(triangle(a, upper, unitriangular))
    return inverse @ b if left else b @ inverse


def triangular_systems(make):
    yield Call(regular(make, 3, 3), make(3, 2), upper=True)
    yield Call(regular(make, 3, 3), make(2, 1, 3), upper=False, left=False)
    yield Call(regular(make, 2, 3, 3), make(3, 1), upper=False, unitriangular=True)
    yield Call(regular(make, 0, 0), make(0, 2), upper=True)


def triangular_solve(b, a, upper=True, transpose=False, unitriangular=False):
    inverse = np.linalg.inv(triangle(a, upper, unitriangular))
    x = (inverse.swapaxes(-1, -2) if transpose else inverse) @ b
    return x, np.broadcast_to(a, x.shape[:-1] + a.shape[-1:])


def cholesky(a, upper=False):
    lower = np.linalg.cholesky(hermitian(a))
    return adjoint(lower) if upper else lower


def cholesky_inverse(factor, upper=False):
    factor = triangle(factor, upper)
    return np.linalg.inv(adjoint(factor) @ factor if upper else factor @ adjoint(factor))


def factored_systems(make):
    yield Call(make(3, 2), regular(make, 3, 3))
    yield Call(make(2, 1), regular(make, 2, 2, 2), upper=True)


def determinants(make):
    for shape in [*SQUARES, (1, 1)]:
        yield Call(pivoted(make, *shape))
    yield Call(make.exactly(np.eye(5)[[1, 2, 0, 4, 3]] + noise(make, (5, 5))))


def logdet(a):
    sign, magnitude = np.linalg.slogdet(a)
    return np.log(sign) + magnitude


def powers(make):
    for n in (2, 0, 1, 3, *([-1, -2] if make.dtype in LAPACK else [])):
        yield Call(regular(make, 2, 2, 2), n)


def rephased(vectors, dim):
    """Picks the arbitrary phase of each vector: that which makes its sum positive."""
    sums = vectors.sum(dim)
    sums = sums[..., None, :] if dim == -2 else sums[..., None]
    return vectors * (abs(sums) / sums)


def factorisation(name, reference, samples, dims, prepare=lambda a: a, **fields):
    """`dims` gives for each result the dim along which its vectors lie, if it holds any."""

    def fixed(op, a, out=None, **options):
        results = op(prepare(a), **options, **({} if out is None else {"out": out}))
        pairs = zip(results, dims, strict=True)
        chosen = tuple(rephased(x, dim) if dim and x.ndim > 1 else x for x, dim in pairs)
        return chosen if out is None else tuple(map(crenel.Tensor.copy_, results, chosen))

    return Op(
        name, partial(fixed, reference), samples, LAPACK, forms="out", through=fixed, **fields
    )


def qr(a, mode="reduced"):
    return (np.empty(0), np.linalg.qr(a, "r")) if mode == "r" else np.linalg.qr(a, mode)


def qrs(make):
    yield from each(regular, RECTANGLES)(make)
    yield from each(regular, [(3, 2)], {"mode": "complete"}, {"mode": "r"})(make)


def svds(make):
    yield from each(regular, RECTANGLES)(make)
    yield from each(regular, [(3, 2), (2, 3)], {"full_matrices": False})(make)


def lstsq(a, b, driver=None, rcond=None):
    sides = b[..., None] if b.ndim < a.ndim else b
    x = np.linalg.pinv(a) @ sides
    values = np.linalg.svd(a, compute_uv=False)
    has_residuals = a.shape[-2] > a.shape[-1] and driver not in (None, "gelsy")
    return (
        x[..., 0] if b.ndim < a.ndim else x,
        (abs(a @ x - sides) ** 2).sum(-2) if has_residuals else np.empty(0),
        np.empty(0) if driver == "gels" else (values > 0).sum(-1),
        values if driver in ("gelsd", "gelss") else np.empty(0),
    )


def least_squares(make):
    yield Call(regular(make, 3, 2), make(3, 2))
    yield Call(regular(make, 2, 3, 2), make(2, 3), driver="gels")
    yield Call(regular(make, 1, 2, 3), make(2, 2, 1), driver="gelsd")
    yield Call(regular(make, 2, 2), make(2, 1), driver="gelss", rcond=1e-3)
    yield Call(regular(make, 0, 2), make(0, 1))


def pinv(a, rcond=1e-10, atol=None, rtol=None):
    return np.linalg.pinv(a, rcond)


def pseudoinverses(make):
    yield from each(regular, RECTANGLES)(make)
    yield Call(regular(make, 2, 2), 1e-3)
    yield Call(regular(make, 2, 2), atol=1e-3, rtol=1e-3)


def norm(a, ord=None, dim=None, keepdim=False):
    return np.linalg.norm(a, ord, dim, keepdim)


def matrix_norms(make):
    orders = ["fro", 1, -1, np.inf, -np.inf, *(["nuc", 2, -2] if make.dtype in LAPACK else [])]
    for order in orders:
        yield Call(regular(make, 3, 2), order)
    yield Call(make(2, 3, 2), 1, (2, 0), True)


def norms(make):
    yield Call(make(2, 1, 3), keepdim=True)
    yield Call(make(3), 3)
    yield Call(make(2, 3), np.inf)
    yield Call(make(2, 3), 1, dim=1)
    yield Call(make(2, 3, 2), "fro", dim=(0, -1))


def vector_norms(make):
    yield Call(make(2, 3))
    yield Call(make(2, 3), 3, dim=(0, 1), keepdim=True)
    yield Call(make(2, 3), ord=np.inf, dim=0)


def crosses(make):
    yield Call(make(3), make(3))
    yield Call(make(2, 3), make(1, 3))
    yield Call(make(3, 2), make(3, 2), dim=0)


def cross(a, b, dim=-1):
    return np.cross(a, b, axis=dim)


def with_real(dtype):
    return dtype, to_real(dtype)


def lstsq_dtypes(dtype):
    return dtype, to_real(dtype), crenel.int64, to_real(dtype)


UPPER = ({}, {"upper": True})
INVERSE = (np.linalg.inv, each(pivoted, SQUARES), LAPACK)
DET = (np.linalg.det, determinants, LAPACK)
SLOGDET = (lambda a: tuple(np.linalg.slogdet(a)), each(pivoted, SQUARES), LAPACK, with_real)
POWER = (np.linalg.matrix_power, powers, NUMBERS)
ADJOINT = (adjoint, lambda make: [Call(make(2, 3)), Call(make(2, 1, 3))], ALL)

ENTRIES = [
    Op(
        "linalg.solve",
        solve,
        systems,
        LAPACK,
        forms="out",
        errors=[
            Raises(LinAlgError, "singular", Call(floats(2, 2), floats(2))),
            Raises(RuntimeError, "number of rows", Call(floats(2, 2), floats(3, 2))),
            Raises(RuntimeError, "broadcast", Call(floats(2, 1, 1), floats(3, 1, 1))),
            Raises(RuntimeError, "not vectors", Call(floats(1, 1), floats(1), left=False)),
            Raises(RuntimeError, "B is float64", Call(floats(1, 1), floats(1).double())),
        ],
    ),
    Op(
        "linalg.solve_triangular",
        solve_triangular,
        triangular_systems,
        LAPACK,
        forms="out",
        errors=[Raises(RuntimeError, "square", Call(floats(2, 3), floats(2, 1), upper=True))],
    ),
    Op(
        "triangular_solve",
        triangular_solve,
        lambda make: [
            Call(make(2, 3, 1), regular(make, 3, 3)),
            Call(make(3, 1), regular(make, 3, 3), upper=False, transpose=True, unitriangular=True),
        ],
        LAPACK,
        forms="method out",
    ),
    Op(
        "linalg.inv",
        *INVERSE,
        forms="out",
        errors=[NOT_SQUARE, NOT_A_MATRIX, Raises(LinAlgError, "element 0", Call(floats(1, 2, 2)))],
    ),
    Op("inverse", *INVERSE, forms="method out"),
    Op(
        "linalg.cholesky",
        cholesky,
        each(regular, SQUARES, *UPPER),
        LAPACK,
        forms="out",
        through=of_hermitian,
        errors=[
            Raises(LinAlgError, "order 2", Call(2 - crenel.eye(2))),
            Raises(LinAlgError, "order 1", Call(NANS)),
        ],
    ),
    Op(
        "linalg.cholesky_ex",
        lambda a, upper=False: (cholesky(a, upper), np.zeros(a.shape[:-2])),
        each(regular, [(2, 2, 2)], *UPPER),
        LAPACK,
        lambda dtype: (dtype, crenel.int32),
        forms="out",
        through=of_hermitian,
        errors=[Raises(LinAlgError, "order 2", Call(2 - crenel.eye(2), check_errors=True))],
    ),
    Op(
        "cholesky_solve",
        lambda b, factor, upper=False: cholesky_inverse(factor, upper) @ b,
        factored_systems,
        LAPACK,
        forms="method out",
    ),
    Op(
        "cholesky_inverse",
        cholesky_inverse,
        each(regular, SQUARES, *UPPER),
        LAPACK,
        forms="method out",
        errors=[Raises(LinAlgError, "singular", Call(floats(2, 2) * 0))],
    ),
    Op("linalg.det", *DET, forms="out", errors=[NOT_SQUARE]),
    Op("det", np.linalg.det, each(pivoted, [(2, 2)]), LAPACK, forms="method"),
    Op("linalg.slogdet", *SLOGDET, forms="out"),
    Op("slogdet", *SLOGDET, forms="method out"),
    Op("logdet", logdet, each(regular, SQUARES), LAPACK, forms="method"),
    Op("linalg.matrix_power", *POWER, forms="out"),
    Op("matrix_power", *POWER, forms="method out"),
    factorisation(
        "linalg.qr",
        qr,
        qrs,
        (-2, None),
        errors=[NOT_A_MATRIX, Raises(RuntimeError, "mode must", Call(floats(1, 1), mode="raw"))],
    ),
    factorisation(
        "linalg.eigh",
        np.linalg.eigh,
        each(regular, SQUARES, {"UPLO": "U"}),
        (None, -2),
        hermitian,
        result=lambda dtype: (to_real(dtype), dtype),
        errors=[NOT_FINITE, Raises(RuntimeError, "UPLO must", Call(floats(1, 1), UPLO="both"))],
    ),
    factorisation(
        "linalg.svd",
        np.linalg.svd,
        svds,
        (-2, None, -1),
        result=lambda dtype: (dtype, to_real(dtype), dtype),
        errors=[NOT_FINITE, Raises(RuntimeError, "no driver", Call(floats(1, 1), driver="gesvd"))],
    ),
    Op(
        "linalg.eigvalsh",
        lambda a: np.linalg.eigvalsh(hermitian(a)),
        each(regular, SQUARES),
        LAPACK,
        to_real,
        forms="out",
        through=of_hermitian,
    ),
    Op(
        "linalg.svdvals",
        partial(np.linalg.svd, compute_uv=False),
        each(regular, RECTANGLES),
        LAPACK,
        to_real,
        forms="out",
    ),
    Op(
        "linalg.pinv",
        pinv,
        pseudoinverses,
        LAPACK,
        forms="out",
        errors=[
            NOT_FINITE,
            Raises(RuntimeError, "square", Call(floats(2, 3), hermitian=True)),
            Raises(RuntimeError, "broadcast", Call(floats(2, 2), rtol=floats(3))),
            Raises(RuntimeError, "must be real", Call(floats(2, 2), atol=1j)),
        ],
    ),
    Op(
        "linalg.lstsq",
        lstsq,
        least_squares,
        LAPACK,
        lstsq_dtypes,
        forms="out",
        errors=[
            Raises(LinAlgError, "NaN or inf", Call(floats(2, 2), NANS)),
            Raises(LinAlgError, "full rank", Call(floats(2, 2).tril(-1), floats(2), driver="gels")),
            Raises(RuntimeError, "driver must", Call(floats(1, 1), floats(1), driver="qr")),
            Raises(RuntimeError, "as many dims", Call(floats(1, 1), floats(1, 1, 1))),
        ],
    ),
    Op(
        "linalg.lstsq",
        lstsq,
        lambda make: [Call(regular(make, 3, 2), make(3, 1), driver="gelsd")],
        LAPACK,
        lstsq_dtypes,
        forms="out",
        vmap_error=lambda batched: "vmap",
        variant="residuals_if_full_rank",
    ),
    Op(
        "linalg.matrix_norm",
        lambda a, order, dim=(-2, -1), keepdim=False: norm(a, order, dim, keepdim),
        matrix_norms,
        INEXACT,
        to_real,
        forms="out",
        errors=[
            NOT_A_MATRIX,
            Raises(RuntimeError, "no norm of order 3", Call(floats(2, 2), 3)),
            Raises(RuntimeError, "two dims", Call(floats(2, 2), dim=0)),
            Raises(RuntimeError, "widened", Call(floats(2, 2).double(), 2, dtype=crenel.float32)),
        ],
    ),
    Op(
        "linalg.norm",
        norm,
        norms,
        INEXACT,
        to_real,
        forms="out",
        errors=[Raises(RuntimeError, "one dim or two", Call(floats(2, 2, 2), 2))],
    ),
    Op(
        "linalg.vector_norm",
        lambda x, ord=2, dim=None, keepdim=False: statistics.norm(x, ord, dim, keepdim),
        vector_norms,
        INEXACT,
        to_real,
        forms="out",
    ),
    Op(
        "linalg.cross",
        cross,
        crosses,
        NUMBERS,
        forms="out",
        errors=[
            Raises(RuntimeError, "size 3", Call(floats(2), floats(2))),
            Raises(RuntimeError, "number of dims", Call(floats(1, 3), floats(3))),
        ],
    ),
    Op(
        "cross",
        partial(cross, dim=1),
        lambda make: [Call(make(2, 3, 3), make(2, 3, 3))],
        NUMBERS,
        forms="method out",
        errors=[Raises(RuntimeError, "no dim of size 3", Call(floats(2), floats(2)))],
    ),
    Op("adjoint", *ADJOINT, forms="method", view=True),
    Op("Tensor.mH", *ADJOINT, view=True, errors=[Raises(RuntimeError, "conj", Call(floats(2)))]),
]
OPS = [replace(op, needs_full_rank=True) for op in ENTRIES]
