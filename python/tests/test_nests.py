import collections
import types

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuferry as gf
from support import Producer, assert_same, random_array

Batch = collections.namedtuple("Batch", ["image", "label"])
A = np.arange(3)

arrays = st.builds(random_array, st.lists(st.integers(0, 9), max_size=3).map(tuple), st.sampled_from("?bhfdD"))
nests = st.recursive(
    arrays,
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.lists(inner, max_size=4).map(tuple)
        | st.builds(Batch, inner, inner)
        | st.dictionaries(st.text(max_size=2) | st.integers(), inner, max_size=4)
        | st.dictionaries(st.text(max_size=2), inner, max_size=4).map(collections.OrderedDict)
    ),
    max_leaves=12,
)


def assert_same_nest(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        assert_same_nest(list(actual.values()), list(expected.values()))
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same_nest(*pair)
    else:
        assert_same(actual, expected)


@given(nests, st.booleans())
def test_random_nests_keep_their_shape(device, nest, blocking):
    if blocking:
        result = gf.to_host(gf.to_device(nest, device))
    else:
        result = gf.to_host_async(gf.to_device_async(nest, device).result()).result()
    assert_same_nest(result, nest)


def test_many_arrays_are_one_transfer(device):
    sources = [np.full(100, index, np.float32) for index in range(2000)]
    tensors = gf.to_device(sources, device)
    assert tensors[0].receipt.bytes == tensors[-1].receipt.bytes == 2000 * 400
    assert_same_nest(gf.to_host(tensors), sources)


def test_leaves_of_every_kind_mix(device):
    nest = [A, Producer(A), gf.to_device(A, device), memoryview(A), gf.to_device(A, "cpu")]
    assert_same_nest(gf.to_host(gf.to_device(nest, device)), [A] * 5)


def test_a_state_dict_keeps_its_metadata_and_is_not_changed(device):
    state = collections.OrderedDict(weight=A)
    state._metadata = {"": {"version": 1}}
    moved = gf.to_device(state, device)
    assert type(moved) is collections.OrderedDict
    assert moved._metadata == {"": {"version": 1}}
    assert isinstance(moved["weight"], gf.Tensor)
    assert state["weight"] is A


class Rows(list):
    pass


class Picky(collections.abc.Mapping):
    def __init__(self, *, a):
        self.a = a

    def __getitem__(self, key):
        return self.a

    def __iter__(self):
        return iter("a")

    def __len__(self):
        return 1


@pytest.mark.parametrize(
    ("nest", "key", "kind"),
    [
        (collections.defaultdict(list, a=A), "a", collections.defaultdict),
        (collections.UserDict(a=A), "a", collections.UserDict),
        (types.MappingProxyType({"a": A}), "a", types.MappingProxyType),
        (Picky(a=A), "a", dict),
        (Rows([A]), 0, Rows),
    ],
)
def test_other_containers(nest, key, kind):
    moved = gf.to_device(nest, "cpu")
    assert type(moved) is kind
    assert isinstance(moved[key], gf.Tensor)
    assert getattr(moved, "default_factory", list) is list
    assert nest[key] is A


def test_constants_beside_arrays_pass_through():
    moved = gf.to_device({"pair": (A, 3), "named": Batch(1, 2), "files": ["a", None], "rate": 0.5, "on": True}, "cpu")
    assert isinstance(moved.pop("pair")[0], gf.Tensor)
    assert moved == {"named": (1, 2), "files": ["a", None], "rate": 0.5, "on": True}


@pytest.mark.parametrize("nest", [[1, 2], (1.0, 2.0), [[1, 2], [3]], [A, 3], {"x": A, "y": [0, None]}, Rows([1j])])
def test_a_list_of_numbers_is_an_error(nest):
    with pytest.raises(gf.UnsupportedError, match="of numbers is not an array.*ragged"):
        gf.to_device(nest, "cpu")


@pytest.mark.parametrize("nest", [None, 3, "text", ["a", "b"], {"a": 1}])
def test_something_without_an_array_is_an_error(nest):
    with pytest.raises(gf.UnsupportedError, match="array"):
        gf.to_device(nest, "cpu")


@pytest.mark.parametrize("leaf", [object(), {1}, np.array(["a"]), np.ma.array([1]), [1]])
def test_an_error_gives_the_path(leaf):
    with pytest.raises(gf.UnsupportedError, match=r"^to_device: x\['batch'\]\[1\]\['label'\]: "):
        gf.to_device({"first": [A], "batch": [A, Batch(A, leaf)]}, "cpu")


def test_a_producers_own_error_is_kept_and_located():
    class Broken(Producer):
        def __dlpack__(self, **options):
            raise ZeroDivisionError("mine")

    with pytest.raises(ZeroDivisionError, match="mine") as caught:
        gf.to_host({"a": Broken(A)})
    assert caught.value.__notes__ == ["in gpuferry.to_host: x['a']"]


def test_cycles_and_great_depth_are_errors():
    cycle = {"a": [A]}
    cycle["a"].append(cycle)
    with pytest.raises(gf.InvalidArgumentError, match=r"x\['a'\]\[1\]: the nest contains itself"):
        gf.to_device(cycle, "cpu")
    deep = A
    for _ in range(1000):
        deep = [deep]
    with pytest.raises(gf.InvalidArgumentError, match="deep"):
        gf.to_device(deep, "cpu")
    shared = [A]
    assert_same_nest(gf.to_host([shared, shared]), [[A], [A]])


def test_containers_may_change_during_the_walk_and_the_transfer(device):
    class Meddler(Producer):
        def __dlpack__(self, **options):
            inner.clear()
            return super().__dlpack__(**options)

    inner = [Meddler(A), np.arange(5)]
    nest = {"inner": inner}
    transfer = gf.to_device_async(nest, device)
    nest.clear()
    assert_same_nest(gf.to_host(transfer.result()), {"inner": [A, np.arange(5)]})
