"""A tensor as a Python object, and the small types around it."""

import copy
import operator
import pickle
import weakref

import numpy as np
import pytest

import crenel
from crenel.nn import functional as F


class Tagged(crenel.Tensor):
    def __init__(self, tag, data):
        super().__init__(data)
        self.tag = tag


def jagged(*lengths):
    return crenel.nested.nested_tensor([crenel.ones(n, 4) for n in lengths])


def test_a_tensor_has_one_python_object():
    x = crenel.ones(2, requires_grad=True)
    (x * x).sum().backward()

    assert x.grad is x.grad
    assert x.contiguous() is x.float() is x.to("cpu") is crenel.as_tensor(x) is +x is x
    assert x.to(crenel.float32, copy=True).data_ptr() != x.data_ptr()
    assert len({x, x, x.detach()}) == 2


def test_a_subclass_shares_memory_and_keeps_its_class():
    data = crenel.zeros(2, requires_grad=True)
    tagged = Tagged("name", data)
    watcher = weakref.ref(tagged)

    assert not tagged.requires_grad
    assert tagged.add_(1) is tagged
    assert (type(tagged * 2), tagged.tag, data.tolist()) == (crenel.Tensor, "name", [1, 1])
    del tagged
    assert watcher() is None


def test_a_dying_object_is_not_handed_out_again():
    owner, seen = crenel.zeros(2), []
    owner.grad = gradient = Tagged("name", crenel.ones(2))
    watcher = weakref.ref(gradient, lambda _: seen.append(owner.grad))
    del gradient

    assert watcher() is None
    assert seen[0] is owner.grad
    assert seen[0].tolist() == [1, 1]


@pytest.mark.parametrize("use", [repr, len, crenel.exp, lambda x: x.shape, lambda x: x + 1])
def test_an_object_whose_init_never_ran_raises(use):
    with pytest.raises(TypeError):
        use(Tagged.__new__(Tagged))


def test_deepcopy_copies_memory_gradient_class_and_attributes():
    original = Tagged(["name"], crenel.ones(2)).requires_grad_()
    original.grad = crenel.full((2,), 3.0)
    first, second = copy.deepcopy([original, original])
    original.data.zero_()
    original.grad.zero_()
    original.tag.clear()

    assert first is second
    assert (type(first), first.tag, first.requires_grad) == (Tagged, ["name"], True)
    assert (first.tolist(), first.grad.tolist()) == ([1, 1], [3, 3])
    with pytest.raises(RuntimeError, match="detach"):
        copy.deepcopy(original * 2)


@pytest.mark.parametrize(
    "constant", [crenel.bfloat16, crenel.jagged, crenel.channels_last, crenel.tanh, F.gelu]
)
def test_constants_and_functions_survive_pickling_and_copying(constant):
    assert pickle.loads(pickle.dumps(constant)) is copy.deepcopy(constant) is constant


def test_dtypes_and_devices_describe_themselves():
    assert (repr(crenel.float), crenel.long) == ("crenel.float32", crenel.int64)
    assert (crenel.half.itemsize, crenel.half.is_floating_point) == (2, True)
    assert crenel.promote_types(crenel.uint8, crenel.int8) is crenel.int16
    assert crenel.result_type(crenel.arange(2), 1.5) is crenel.get_default_dtype()
    device = crenel.ones(1).device
    assert device == crenel.device("cpu") == pickle.loads(pickle.dumps(device))
    assert (str(device), device.type) == ("cpu", "cpu")


def test_geometry_matches_numpy():
    array = np.zeros((4, 5, 6))
    base = crenel.from_numpy(array)
    tensor, expected = base[1:, 2, ::2].mT, array[1:, 2, ::2].T

    assert tensor.shape == tensor.size() == expected.shape
    assert (tensor.ndim, tensor.numel(), tensor.size(-1), len(tensor)) == (2, 9, 3, 3)
    assert tuple(step * tensor.element_size() for step in tensor.stride()) == expected.strides
    assert (tensor.storage_offset(), tensor.data_ptr()) == (42, expected.ctypes.data)


def test_size_is_a_tuple_that_stays_a_size():
    shape = crenel.zeros(2, 3, 4).shape
    assert isinstance(shape, tuple)
    assert repr(operator.add(shape[1:], (5,))) == "crenel.Size([3, 4, 5])"
    assert shape[:2].numel() == 6
    assert pickle.loads(pickle.dumps(shape)) == crenel.Size([2, 3, 4])


def test_the_ragged_size_stands_for_the_lengths():
    x = jagged(2, 3)
    size = x.size(1)

    assert repr(x.shape) == "crenel.Size([2, j, 4])"
    assert x.shape == jagged(2, 3).shape != jagged(3, 2).shape
    assert hash(size) == hash(jagged(2, 3).size(1))
    assert x.view(2, size, 2, 2).shape == (2, size, 2, 2)
    with pytest.raises(RuntimeError, match=r"\[2, 3\].*\[3, 2\]"):
        jagged(3, 2).reshape(x.shape)
    with pytest.raises(RuntimeError, match="not jagged"):
        crenel.ones(2, 1, 4).expand(x.shape)
    for needs_integer in (int, range):
        with pytest.raises(TypeError, match="ragged"):
            needs_integer(size)


def test_one_element_converts_to_python_numbers():
    x = crenel.tensor([-2.75])
    assert (int(x), float(x), complex(x), bool(x), f"{x[0]:.1f}") == (-2, -2.75, -2.75, 1, "-2.8")
    assert "abc"[crenel.tensor(1)] == "b"
    with pytest.raises(TypeError, match="integer"):
        operator.index(x)
    with pytest.raises(RuntimeError, match="ambiguous"):
        bool(crenel.ones(2))
    for needs_a_dim in (len, iter):
        with pytest.raises(TypeError, match="0-dim"):
            needs_a_dim(x[0])


@pytest.mark.parametrize(
    "key", [1, np.s_[np.int8(-1), 1:], np.s_[..., None, ::2], np.s_[-(2**70) : 2**70], None, ()]
)
def test_basic_indices_read_and_write_as_in_numpy(key):
    array = np.arange(24).reshape(2, 3, 4)
    tensor = crenel.tensor(array)
    assert tensor[key].tolist() == array[key].tolist()
    tensor[key] = array[key] = -1
    assert [row.tolist() for row in tensor] == array.tolist()


def test_in_looks_at_every_element():
    table = crenel.arange(6).view(2, 3)
    assert (4 in table, 6 in table) == (True, False)


def test_new_tensors_under_vmap_are_each_samples_own():
    rows = crenel.arange(6).view(2, 3)
    shifted = crenel.vmap(lambda row: row.new_full((3,), 10).add_(row))(rows)
    assert shifted.tolist() == [[10, 11, 12], [13, 14, 15]]


def test_data_can_be_updated_unseen_by_the_graph():
    x = crenel.ones(2, requires_grad=True)
    x.data -= 3
    assert (x.tolist(), x.is_leaf, x.grad_fn) == ([-2, -2], True, None)


def test_grad_modes_nest_and_are_restored_after_an_error():
    @crenel.no_grad()
    def failing():
        with crenel.enable_grad():
            assert crenel.is_grad_enabled()
        raise ValueError(crenel.is_grad_enabled())

    with pytest.raises(ValueError, match="False"):
        failing()
    with crenel.set_grad_enabled(False):
        assert not (crenel.ones(1, requires_grad=True) * 2).requires_grad
    assert not crenel.set_grad_enabled(False)(crenel.is_grad_enabled)()
    assert crenel.is_grad_enabled()


def test_a_decorated_generator_leaves_its_consumer_alone():
    @crenel.no_grad
    def modes():
        yield crenel.is_grad_enabled()
        yield crenel.is_grad_enabled()

    assert [(inside, crenel.is_grad_enabled()) for inside in modes()] == [(False, True)] * 2


@pytest.mark.parametrize(
    ("tensor", "text"),
    [
        (crenel.tensor(1.5, requires_grad=True), "tensor(1.5000, requires_grad=True)"),
        (crenel.tensor([1.0, float("nan"), -20.0]), "tensor([  1.,  nan, -20.])"),
        (crenel.tensor([1e-6, 1.0]), "tensor([1.0000e-06, 1.0000e+00])"),
        (crenel.tensor([1 - 0.5j]), "tensor([1.-0.5000j])"),
        (crenel.tensor([[True], [False]]), "tensor([[ True],\n        [False]])"),
        (crenel.zeros(0, 2).int(), "tensor([], size=(0, 2), dtype=crenel.int32)"),
        (crenel.arange(2000), "tensor([   0,    1,    2,  ..., 1997, 1998, 1999])"),
        (
            crenel.nested.nested_tensor([[1, 2], []]),
            "nested_tensor([\n  [1, 2],\n  []\n], size=(2, j))",
        ),
    ],
)
def test_repr(tensor, text):
    assert repr(tensor) == text


def test_repr_reads_only_what_it_shows():
    assert len(repr(crenel.ones(()).expand(10**6, 10**6))) < 400


def test_repr_works_inside_transforms():
    texts = []

    def noting(x):
        texts.append(f"{x}")
        return x.sum()

    crenel.vmap(crenel.func.grad(noting))(crenel.ones(3, 2))
    crenel.func.grad(noting)(crenel.ones(2))
    assert "size=(2,)" in texts[0]
    assert texts[1].startswith("tensor([1., 1.]")
