"""Linear algebra on the last two dims of a tensor, broadcast over the others."""

from crenel._C import _linalg, _LinAlgError

__all__ = [
    "LinAlgError",
    "cholesky",
    "cholesky_ex",
    "cross",
    "det",
    "eigh",
    "eigvalsh",
    "inv",
    "lstsq",
    "matrix_norm",
    "matrix_power",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "vector_norm",
]

LinAlgError = _LinAlgError
LinAlgError.__module__ = __name__
LinAlgError.__name__ = LinAlgError.__qualname__ = "LinAlgError"

cholesky = _linalg.cholesky
cholesky_ex = _linalg.cholesky_ex
cross = _linalg.cross
det = _linalg.det
eigh = _linalg.eigh
eigvalsh = _linalg.eigvalsh
inv = _linalg.inv
lstsq = _linalg.lstsq
matrix_norm = _linalg.matrix_norm
matrix_power = _linalg.matrix_power
norm = _linalg.norm
pinv = _linalg.pinv
qr = _linalg.qr
slogdet = _linalg.slogdet
solve = _linalg.solve
solve_triangular = _linalg.solve_triangular
svd = _linalg.svd
svdvals = _linalg.svdvals
vector_norm = _linalg.vector_norm
