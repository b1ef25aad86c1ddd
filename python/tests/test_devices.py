import pickle

import numpy as np
import pytest

import gpuferry as gf
from support import assert_same


def test_devices_and_backends_agree():
    devices = gf.devices()
    assert devices[-1] == gf.Device("cpu")
    assert gf.Device() in devices
    assert {status.name for status in gf.backends()} == {"cuda", "opencl", "cpu"}
    for status in gf.backends():
        assert status.device_count == sum(device.backend == status.name for device in devices)
        assert bool(status.reason) == (status.device_count == 0)


def test_a_device_goes_by_its_name(device):
    assert str(device) == device.name
    assert repr(device) == f"Device('{device.name}')"
    for same in (gf.Device(device.name.upper()), gf.Device(device), pickle.loads(pickle.dumps(device))):
        assert same == device
        assert hash(same) == hash(device)
    assert device != object()
    assert gf.to_device(np.zeros(1), device.name).device == device


def test_a_device_describes_itself(device):
    assert device.model
    assert 0 < device.max_allocation_bytes <= device.memory_bytes
    assert bool(device.native_context) == (device.backend != "cpu")
    assert bool(device.native_device) == (device.backend == "opencl")


def test_memory_is_counted_and_trimmed(accelerator):
    size = 64 << 20
    tensor = gf.empty(size, "uint8", accelerator)
    held = accelerator.memory_stats()
    assert f"in_use={held.in_use}" in repr(held)
    del tensor
    accelerator.trim()
    after = accelerator.memory_stats()
    assert after.in_use + after.cached <= held.in_use + held.cached - size


def test_an_adopted_context_works_and_does_not_pickle(opencl):
    adopted = gf.Device.adopt_opencl(opencl.native_context, opencl.native_device)
    assert adopted.native_context == opencl.native_context
    assert_same(gf.to_host(gf.to_device(np.arange(9), adopted)), np.arange(9))
    with pytest.raises(gf.UnsupportedError, match="adopted"):
        pickle.dumps(adopted)


def test_a_stream_is_an_object_or_a_handle(device):
    stream = gf.Stream(device)
    assert stream.device == device
    for form in (stream, stream.native, gf.Stream.borrow(device, stream.native, owner=stream)):
        tensor = gf.to_device(np.arange(9), device, stream=form)
        tensor.record_stream(form)
        assert_same(gf.to_host(tensor, stream=form), np.arange(9))
    event = stream.record()
    event.wait()
    assert event.done()


@pytest.mark.parametrize("handle", [0, 1, 2])
def test_opencl_has_no_default_stream(opencl, handle):
    with pytest.raises(gf.InvalidArgumentError, match="no default stream"):
        gf.to_device(np.zeros(1), opencl, stream=handle)
