"""Sharing memory with NumPy, and copying from it."""

import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest

import crenel

DTYPES = [
    *("bool", "uint8", "int8", "int16", "int32", "int64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
]


def misaligned():
    array = np.zeros(17, np.uint8)[1:].view(np.float32)
    array[:] = [1, 2, 3, 4]
    return array


UNSHAREABLE = {
    "negative stride": lambda: np.arange(6.0).reshape(2, 3)[:, ::-1],
    "order": lambda: np.arange(4, dtype=np.dtype(np.int32).newbyteorder()),
    "misaligned": misaligned,
    "multiple of the item size": lambda: np.array([(1, 9), (2, 9)], dtype="f4,u1")["f0"],
}


@pytest.mark.parametrize("name", DTYPES)
def test_every_numpy_dtype_is_shared_in_both_directions(name):
    array = np.zeros((4, 6), name)[1:, ::2].T
    tensor = crenel.from_numpy(array)
    back = tensor.numpy()

    assert tensor.dtype is getattr(crenel, name)
    assert (back.dtype, back.shape, back.strides) == (array.dtype, array.shape, array.strides)
    array[0, 1] = 1
    tensor[2, 0] = 1
    assert tensor[0, 1].item() == array[2, 0] == back[0, 1] == back[2, 0] == 1
    assert np.count_nonzero(array) == 2


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1,) * 20])
def test_odd_shapes_make_the_round_trip(shape):
    array = np.full(shape, 2.5)
    np.testing.assert_array_equal(crenel.from_numpy(array).numpy(), array, strict=True)


def test_a_view_keeps_the_array_alive_and_then_lets_it_go():
    array = np.arange(1000.0)
    watcher = weakref.ref(array)
    view = crenel.from_numpy(array)[998:]
    del array
    assert view.tolist() == [998, 999]
    assert watcher() is not None
    del view
    assert watcher() is None


def test_an_array_outlives_its_tensor():
    array = crenel.arange(1000).numpy()
    gc.collect()
    others = [crenel.zeros(1000, dtype=crenel.int64) for _ in range(8)]
    assert array.tolist() == list(range(1000))
    assert array.ctypes.data not in [other.data_ptr() for other in others]


@pytest.mark.parametrize("reason", UNSHAREABLE)
def test_memory_that_cannot_be_shared_is_refused_or_copied(reason):
    array = UNSHAREABLE[reason]()
    with pytest.raises(ValueError, match=rf"from_numpy: .*{reason}.*crenel\.tensor"):
        crenel.from_numpy(array)
    assert crenel.tensor(array).tolist() == crenel.as_tensor(array).tolist() == array.tolist()


def test_a_reversed_dim_of_size_one_is_no_obstacle():
    array = np.arange(8.0).reshape(1, 8)[::-1, ::2]
    assert crenel.from_numpy(array).tolist() == [[0, 2, 4, 6]]


@pytest.mark.parametrize("dtype", ["uint32", "O", "U3", "datetime64[s]", "f4,f4", "longdouble"])
def test_foreign_dtypes_name_the_conversion(dtype):
    with pytest.raises(TypeError, match="astype"):
        crenel.from_numpy(np.zeros(2, dtype))


def test_a_read_only_array_stays_read_only():
    array = np.ones(3)
    array.flags.writeable = False
    tensor = crenel.from_numpy(array)

    with pytest.raises(RuntimeError, match="add_"):
        tensor.add_(1)
    assert not tensor[1:].numpy().flags.writeable
    assert crenel.tensor(array).add_(1).tolist() == [2, 2, 2]
    assert array.tolist() == [1, 1, 1]


def test_tensor_copies_and_as_tensor_shares():
    array = np.zeros(2, np.float32)
    copied, shared = crenel.tensor(array), crenel.as_tensor(array)
    converted = crenel.as_tensor(array, dtype=crenel.float64)
    array[0] = 1
    assert (copied[0].item(), shared[0].item(), converted[0].item()) == (0, 1, 0)


def test_what_numpy_cannot_hold_is_refused():
    tracked = crenel.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="detach"):
        tracked.numpy()
    assert tracked.numpy(force=True).tolist() == [1, 1]
    with pytest.raises(TypeError, match="bfloat16"):
        crenel.ones(2).bfloat16().numpy()
    with pytest.raises(RuntimeError, match="numpy"):
        crenel.nested.nested_tensor([[1.0], [2.0, 3.0]]).numpy()
    with pytest.raises(TypeError, match="list"):
        crenel.from_numpy([1.0])


def test_asarray_shares_and_array_copies():
    tensor = crenel.zeros(2)
    shared, copied = np.asarray(tensor), np.array(tensor)
    tensor.fill_(3)
    assert (shared[0], copied[0]) == (3, 0)
    assert np.asarray(tensor, dtype=np.int8).dtype == np.int8


@pytest.mark.parametrize("left", [np.float32(2), np.float64(2), np.int8(2), np.full(2, 2, "f4")])
def test_a_numpy_operand_on_either_side_gives_a_tracked_tensor(left):
    tensor = crenel.tensor([1.0, 4.0], requires_grad=True)
    result = left / tensor + tensor * left
    result.sum().backward()

    assert result.dtype is crenel.float32
    assert result.tolist() == [4, 8.5]
    assert tensor.grad.tolist() == [0, 1.875]
    assert (left < tensor).tolist() == [False, True]


def test_importing_is_silent_and_leaves_numpy_alone():
    program = "import sys, crenel; kept = crenel.tensor([1.5]) + 1; print('numpy' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "False\n", "")
