import os

import pytest
from hypothesis import HealthCheck, settings

import gpuferry as gf

# JAX would otherwise take most of the GPU's memory when it starts.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# PoCL would compile each kernel again for each block size.
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# The devices named in GPUFERRY_TEST_DEVICES (with commas between), else all that are present.
CHOSEN = os.environ.get("GPUFERRY_TEST_DEVICES")
DEVICES = [gf.Device(name) for name in CHOSEN.split(",")] if CHOSEN else gf.devices()


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory):
    """Keeps the tests' kernels out of the user's cache."""
    os.environ.setdefault("GPUFERRY_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))


def each_device(*backends):
    """A fixture over the devices of these back ends, which skips if there are none."""
    absent = pytest.param(None, id="none", marks=pytest.mark.skip(reason=f"no {' or '.join(backends)} device"))

    @pytest.fixture(scope="session", params=[d for d in DEVICES if d.backend in backends] or [absent], ids=str)
    def fixture(request):
        return request.param

    return fixture


device = each_device("cuda", "opencl", "cpu")
accelerator = each_device("cuda", "opencl")
cuda = each_device("cuda")
opencl = each_device("opencl")
