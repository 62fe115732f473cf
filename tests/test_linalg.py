"""Linear algebra beyond the op database: real sizes, singular matrices, and OpenBLAS itself."""

import contextlib
import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import crenel
from crenel import func, linalg
from derivative_checks import check_all_derivatives, check_forward, check_reverse, check_vmap
from op_db.linalg import LAPACK, regular
from tensor_checks import Maker, as_array, assert_close, dtype_name

DRIVERS = ("gels", "gelsy", "gelsd", "gelss")
in_doubles = pytest.mark.parametrize("dtype", [crenel.float64, crenel.complex128], ids=dtype_name)


def of_rank(make, rank, rows, columns):
    return make(rows, rank, low=-1, high=1) @ make(rank, columns, low=-1, high=1)


@pytest.fixture(params=[1, 3])
def threads(request):
    before = crenel.get_num_threads()
    crenel.set_num_threads(request.param)
    yield
    crenel.set_num_threads(before)


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize("dtype", LAPACK, ids=dtype_name)
@pytest.mark.parametrize("shape", [(140, 131), (2, 20, 70), (3, 200, 4, 3)], ids=str)
def test_large_and_many_matrices_are_the_products_of_their_factors(shape, dtype):
    make = Maker(dtype)
    a = make(*shape, low=-1, high=1)
    b = make(*shape[:-1], 2, low=-1, high=1)
    gram = a @ a.mH / shape[-1] + crenel.eye(shape[-2], dtype=dtype)
    tolerance = 1e-10 if dtype.itemsize // (1 + dtype.is_complex) == 8 else 2e-3

    def check(found, expected):
        assert_close(found, expected, tolerance=tolerance)

    q, r = linalg.qr(a, "complete")
    check(q @ r, a)
    check(q @ q.mH @ b, b)
    u, s, vh = linalg.svd(a, full_matrices=False)
    check(u * s[..., None, :] @ vh, a)
    check(linalg.svdvals(a), s)
    values, vectors = linalg.eigh(gram)
    check(vectors * values[..., None, :] @ vectors.mH, gram)
    check(linalg.eigvalsh(gram), values)
    lower = linalg.cholesky(gram)
    check(lower @ lower.mH, gram)
    check(gram @ crenel.cholesky_solve(b, lower), b)
    check(gram.flip(-2) @ linalg.solve(gram.flip(-2), b), b)
    check(linalg.slogdet(gram).logabsdet, values.log().sum(-1))
    for driver in DRIVERS:
        check(linalg.lstsq(a, b, driver=driver).solution, np.linalg.pinv(as_array(a)) @ as_array(b))


@pytest.mark.usefixtures("threads")
def test_a_matrix_that_threads_share_is_solved():
    a, x = regular(Maker(), 600, 600), Maker()(600)
    assert_close(linalg.solve(a, a @ x), x, tolerance=1e-9)


def cofactors(a):
    others = [np.delete(np.arange(len(a)), i) for i in range(len(a))]
    minors = np.array([[np.linalg.det(a[np.ix_(i, j)]) for j in others] for i in others])
    return minors * (-1) ** np.add.outer(np.arange(len(a)), np.arange(len(a)))


@in_doubles
@pytest.mark.parametrize(("size", "rank"), [(3, 2), (3, 1), (2, 0), (5, 4), (5, 3), (5, 2), (5, 0)])
def test_det_has_three_derivatives_at_singular_matrices(size, rank, dtype):
    make = Maker(dtype)
    rounded = of_rank(make, rank, size, size)
    exact = make(size, size, low=-1, high=1) * (crenel.arange(size).flip(0) < rank)

    def gradient(a):
        return func.vjp(linalg.det, a)[1](crenel.ones((), dtype=dtype))[0]

    for a in (rounded, exact):
        assert_close(gradient(a), cofactors(as_array(a)).conj())
        check_all_derivatives(gradient, [a])


def test_the_gradient_of_det_at_a_large_shift_matrix_is_its_one_cofactor():
    shift = crenel.diag_embed(crenel.ones(99), 1)
    expected = np.zeros((100, 100))
    expected[-1, 0] = -1
    assert_close(func.grad(linalg.det)(shift), expected)


def test_det_does_not_overflow_on_the_way_to_a_result_in_range():
    a = crenel.diag_embed(crenel.tensor([2.0**100, 2.0**100, 2.0**-100, 2.0**-100]))
    assert linalg.det(a).item() == 1


def test_determinants_of_singular_negative_and_nan_matrices():
    a = crenel.tensor([[[1.0, 1], [1, 1]], [[0, 1], [1, 0]], [[0, 1], [np.nan, 1]]])
    assert_close(linalg.det(a), np.array([0, -1, np.nan]))
    assert_close(linalg.slogdet(a), [np.array([0, -1, np.nan]), np.array([-np.inf, 0, np.nan])])
    assert_close(a.logdet(), np.array([-np.inf, np.nan, np.nan]))


@in_doubles
@pytest.mark.parametrize(("rows", "columns"), [(4, 3), (3, 4)])
def test_pinv_and_lstsq_have_derivatives_among_matrices_of_a_lower_rank(rows, columns, dtype):
    make = Maker(dtype)
    factors = [regular(make, rows, 2), regular(make, 2, columns)]
    check_all_derivatives(lambda u, v: linalg.pinv(u @ v, rtol=1e-9), factors)
    for driver in DRIVERS[1:]:
        result = linalg.lstsq(factors[0] @ factors[1], make(rows), 1e-9, driver=driver)
        assert (result.rank.item(), result.residuals.shape) == (2, (0,))
    check_all_derivatives(
        lambda u, v, b: linalg.lstsq(u @ v, b, 1e-9).solution, [*factors, make(rows, 2)]
    )


def test_pinv_has_derivatives_where_singular_values_are_equal():
    check_all_derivatives(linalg.pinv, [crenel.eye(3, dtype=crenel.float64)])


def test_pinv_takes_a_tolerance_for_each_matrix_and_negative_eigenvalues():
    a = crenel.diag_embed(crenel.tensor([-4.0, 1.0])).expand(2, 2, 2)
    expected = np.array([np.diag([-0.25, 1]), np.diag([-0.25, 0])])
    for hermitian in (False, True):
        for name, bounds in (("atol", [0.5, 2]), ("rtol", [0.1, 0.5])):
            found = linalg.pinv(a, hermitian=hermitian, **{name: crenel.tensor(bounds)})
            assert_close(found, expected)


@in_doubles
@pytest.mark.parametrize("shape", [(4, 2), (2, 4), (3, 3)], ids=str)
def test_what_does_not_depend_on_the_choice_of_vectors_has_derivatives(shape, dtype):
    def invariants(a):
        k = min(shape)
        u, _, vh = linalg.svd(a)
        q = linalg.qr(a, "complete").Q
        rests = [basis[:, k:] @ basis[:, k:].mH for basis in (u, vh.mH, q)]
        return [u[:, :k] @ vh[:k], q[:, :k], *rests]

    check_all_derivatives(invariants, [regular(Maker(dtype), *shape)])


@pytest.mark.parametrize("vectors", [lambda a: linalg.eigh(a)[1], lambda a: linalg.svd(a).U])
def test_a_loss_that_depends_on_arbitrary_phases_has_no_gradient(vectors):
    a = regular(Maker(crenel.complex128), 3, 3).requires_grad_()
    with pytest.raises(RuntimeError, match="phases"):
        (vectors(a) + 1j).abs().sum().backward()


@pytest.mark.parametrize("values", [linalg.eigvalsh, linalg.svdvals])
def test_a_sum_over_equal_values_has_derivatives(values):
    identity = crenel.eye(3, dtype=crenel.float64)
    for check in (check_reverse, check_forward):
        check(lambda a: values(a + a.mT).square().sum(), [identity])


@in_doubles
@pytest.mark.parametrize("upper", [False, True])
def test_the_other_triangle_is_not_read(upper, dtype):
    a = regular(Maker(dtype), 3, 3)
    a = a + a.mH
    half = crenel.where((a.triu() if upper else a.tril()) == 0, np.nan, a)
    uplo = "U" if upper else "L"
    assert_close(linalg.cholesky(half, upper=upper), linalg.cholesky(a, upper=upper))
    assert_close(linalg.eigvalsh(half, uplo), linalg.eigvalsh(a))
    assert_close(crenel.cholesky_inverse(half, upper), crenel.cholesky_inverse(a, upper))


def test_cholesky_ex_reports_each_failure():
    a = crenel.diag_embed(crenel.tensor([[1.0, 1], [1, -1], [np.nan, 1]]))
    assert linalg.cholesky_ex(a).info.tolist() == [0, 2, 1]


def test_a_singular_matrix_raises_inside_vmap():
    assert issubclass(linalg.LinAlgError, RuntimeError)
    with pytest.raises(linalg.LinAlgError, match="inv: at batch element 1, the matrix is singular"):
        func.vmap(linalg.inv)(crenel.stack([crenel.eye(2), crenel.ones(2, 2)]))


def test_vmap_over_the_tolerance_alone_matches_a_loop():
    a = regular(Maker(), 3, 3)
    check_vmap(lambda bound: linalg.pinv(a, atol=bound), [crenel.tensor([0.5, 2.5])], [0])


def test_the_nuclear_norm_is_the_sum_of_the_singular_values():
    a = Maker()(2, 3, 4)
    assert_close(a.norm("nuc", (0, 2)), np.linalg.norm(as_array(a), "nuc", (0, 2)))
    assert_close(a[0].norm("nuc"), np.linalg.norm(as_array(a[0]), "nuc"))


def test_extreme_powers_take_few_products():
    swap = crenel.eye(2).flip(0)
    assert_close(linalg.matrix_power(swap, -(2**63)), crenel.eye(2))
    assert_close(linalg.matrix_power(swap, 2**63 - 1), swap)


def everything(a):
    b = a[..., :1]
    yield from (lambda op=op: op(a) for op in (linalg.qr, linalg.svd, linalg.svdvals, linalg.pinv))
    for driver, sides in itertools.product(DRIVERS, (b, a[..., :0])):
        yield lambda driver=driver, sides=sides: linalg.lstsq(a, sides, driver=driver)
    if a.shape[-1] == a.shape[-2]:
        square_ops = (linalg.inv, linalg.det, linalg.slogdet, linalg.eigh, linalg.cholesky)
        yield from (lambda op=op: op(a) for op in square_ops)
        yield lambda: linalg.solve_triangular(a, b, upper=True)


@pytest.mark.parametrize("dtype", LAPACK, ids=dtype_name)
def test_awkward_matrices_give_a_result_or_an_error_and_print_nothing(dtype, capfd):
    shapes = [(0, 0), (0, 3), (3, 0), (0, 2, 2), (1, 1), (3, 3), (30, 30), (30, 2), (2, 30)]
    for shape, value in itertools.product(shapes, [0, 1e-40, 3e38, np.inf, np.nan]):
        spiked = Maker(dtype)(*shape)
        spiked.view(-1)[:1] = value
        for a in (spiked, crenel.full(shape, value, dtype=dtype)):
            for run in everything(a):
                with contextlib.suppress(linalg.LinAlgError if a.numel() else ()):
                    run()
    assert capfd.readouterr() == ("", "")


def test_sizes_past_32_bits_raise():
    with pytest.raises(RuntimeError, match="32 bits"):
        linalg.svdvals(crenel.ones(1, 1).expand(2**31, 1))
    with pytest.raises(RuntimeError, match=r"32 bits|memory"):
        linalg.eigh(crenel.ones(1, 1).expand(2**15, 2**15))


def test_python_threads_may_solve_at_once():
    matrices = [regular(Maker(seed=seed), 150, 150) for seed in range(6)]
    with ThreadPoolExecutor(3) as pool:
        inverses = list(pool.map(linalg.inv, matrices))
    assert_close(inverses, [np.linalg.inv(as_array(a)) for a in matrices], tolerance=1e-9)


def run_python(script):
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_openblas_is_loaded_on_first_use_and_follows_the_thread_count():
    script = """
import os, crenel
def state():
    print("lapacke" in open("/proc/self/maps").read(), len(os.listdir("/proc/self/task")) - start)
start = len(os.listdir("/proc/self/task"))
state()
crenel.set_num_threads(1)
a = crenel.eye(600)
for threads in (1, 3):
    crenel.set_num_threads(threads)
    crenel.linalg.det(a)
    state()
"""
    assert run_python(script) == ["False", "0", "True", "0", "True", "2"]


def test_a_limit_on_address_space_raises_until_there_is_room():
    script = """
import resource, crenel
a = crenel.eye(600) + 1
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
hard = resource.getrlimit(resource.RLIMIT_AS)[1]
for room in range(50, 800, 50):
    resource.setrlimit(resource.RLIMIT_AS, (used + (room << 20), hard))
    try:
        crenel.linalg.inv(a), crenel.linalg.inv(a.expand(2, -1, -1))
        print("solved")
    except crenel.OutOfMemoryError:
        print("raised")
"""
    outcomes = run_python(script)
    assert [outcome for outcome, _ in itertools.groupby(outcomes)] == ["raised", "solved"]


def test_a_forked_child_can_solve():
    script = """
import os, crenel
a = crenel.eye(600)
crenel.linalg.inv(a)
if os.fork() == 0:
    print(crenel.linalg.inv(a).sum().item(), flush=True)
    os._exit(0)
os.wait()
"""
    assert run_python(script) == ["600.0"]
