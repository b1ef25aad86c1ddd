import ctypes
import sys
import weakref

import numpy as np
import pytest

import gpuferry as gf
from support import Producer, assert_same, eventually, run_python


@pytest.mark.parametrize("size", [10, 1_000_000])
@pytest.mark.parametrize("wrap", [lambda a: a, lambda a: {"a": [a, a]}, Producer, memoryview])
def test_a_result_does_not_keep_its_source(device, wrap, size):
    source = np.arange(size)
    before = sys.getrefcount(source)
    results = [gf.to_device(wrap(source), device), gf.to_device_async(wrap(source), device).result()]
    assert sys.getrefcount(source) == before
    del results


def test_a_failed_call_keeps_nothing(device):
    source = np.arange(10)
    before = sys.getrefcount(source), device.memory_stats().in_use
    for options in ({"max_copies": 0}, {"stream": "main"}, {"columns": ["a"]}):
        with pytest.raises(gf.Error):
            gf.to_device([source, Producer(source)], device, **options)
    with pytest.raises(gf.Error):
        gf.to_device([source, Producer(source), object()], device)
    assert sys.getrefcount(source) == before[0]
    assert device.memory_stats().in_use <= before[1]


def test_out_is_not_kept(device):
    out = np.zeros(1_000_000)
    before = sys.getrefcount(out)
    gf.to_host(gf.to_device(np.ones_like(out), device), out)
    assert sys.getrefcount(out) == before


def test_a_download_lives_as_long_as_its_last_view(device):
    result = gf.to_host(gf.to_device(np.arange(1000), device))
    alive, view = weakref.ref(result.base), result[10:20]
    del result
    gf.to_host(gf.to_device(np.zeros(1000), device))
    assert_same(view, np.arange(10, 20))
    del view
    assert alive() is None


def test_an_owner_can_be_released_on_a_thread_that_python_does_not_know():
    source = np.arange(4)
    alive = weakref.ref(source)
    capsule = gf.Tensor.adopt("cpu", source.ctypes.data, "int64", 4, owner=source).__dlpack__(max_version=(1, 0))
    del source
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    managed = get(capsule, b"dltensor_versioned")
    ctypes.pythonapi.PyCapsule_SetName(ctypes.py_object(capsule), None)
    deleter = ctypes.c_void_p.from_address(managed + 16)

    # PyDLL keeps the GIL through the join, so a deleter that waited for it would hang.
    libc, thread = ctypes.PyDLL(None), ctypes.c_ulong()
    assert libc.pthread_create(ctypes.byref(thread), None, deleter, ctypes.c_void_p(managed)) == 0
    assert libc.pthread_join(thread, None) == 0
    assert eventually(lambda: alive() is None)


def test_importing_touches_nothing():
    run_python("""
        import os, sys
        import gpuferry
        assert len(os.listdir("/proc/self/task")) == 1
        assert not {"numpy", "pyarrow", "torch", "cupy", "pandas"} & set(sys.modules)
        with open("/proc/self/maps") as maps:
            loaded = maps.read()
        assert not [name for name in ("libcuda", "libOpenCL", "libarrow") if name in loaded]
    """)


def test_a_forked_child_works_or_recommends_spawn(device):
    code = """
        import os, signal, sys
        import numpy as np
        import gpuferry as gf

        source = np.arange(2_000_000)
        tensor = gf.to_device(source, sys.argv[1])
        downloaded = gf.to_host(tensor)
        if (child := os.fork()) == 0:
            signal.alarm(30)
            assert (downloaded == source).all()
            for call in (lambda: gf.to_host(tensor), lambda: gf.to_host(gf.to_device(source, sys.argv[1]))):
                try:
                    assert (call() == source).all()
                except gf.Error as error:
                    assert "spawn" in str(error), error
            del tensor, downloaded
            sys.exit(0)
        assert os.waitpid(child, 0)[1] == 0
        assert (gf.to_host(tensor) == source).all()
    """
    run_python(code, device, flags=["-Wignore::DeprecationWarning"])


def test_exit_releases_everything(device):
    code = """
        import atexit, os, sys
        atexit.register(lambda: print(gf.to_host(tensor).sum(), downloaded.sum()))  # After gpuferry's own handler.
        import numpy as np
        import gpuferry as gf

        source = np.ones(1000, int)
        tensor = gf.to_device(source, sys.argv[1])
        downloaded = gf.to_host(tensor)
        kept = [gf.Stream(tensor.device), tensor.receipt, tensor.__dlpack__(), gf.to_host_async([tensor])]
        adopted = gf.Tensor.adopt("cpu", downloaded.ctypes.data, "int64", 1000, owner=downloaded, deleter=print)
        print(adopted.native)
        gf.to_device_async(np.ones(5_000_000), sys.argv[1])
    """
    # In this mode nanobind lists on stderr whatever it still counts as alive.
    native, *rest = run_python(code, device, flags=["-Xdev"]).splitlines()
    assert rest == ["1000 1000", native]


def test_exit_with_stalled_transfers_and_busy_daemon_threads(device):
    code = """
        import sys, threading
        import numpy as np
        import gpuferry as gf
        from support import block

        device = gf.Device(sys.argv[1])
        started = threading.Semaphore(0)

        def churn(size):
            while True:
                gf.to_host(gf.to_device([np.ones(size)], device))
                started.release()

        for size in (10, 1_000_000):
            threading.Thread(target=churn, args=[size], daemon=True).start()
            started.acquire()
        if device.backend != "cpu":
            tensor, stream = gf.to_device(np.ones(1_000_000), device), gf.Stream(device)
            block(stream)
            gf.to_host_async(tensor, np.empty(1_000_000), stream=stream)
            kept = gf.to_host_async(tensor, stream=stream)
            threading.Thread(target=kept.wait, daemon=True).start()
        print("leaving")
    """
    assert run_python(code, device) == "leaving\n"
