"""Exit and fork with work in flight, and a low limit on locked memory. Each runs in a process of its own."""

import pytest

from support import run_python

IN_FLIGHT = """
import os, signal, sys, threading, time
import numpy as np
import gpuferry as gf

device = gf.Device(sys.argv[1])
values = np.arange(2_000_000)
there = gf.to_device(values, device)
prepared = gf.prepare(values, device)
started = threading.Semaphore(0)
stop = threading.Event()
wrong = []

def repeat(trip):
    while not stop.is_set():
        if not np.array_equal(trip(), values):
            wrong.append(trip)
        started.release()

trips = [
    lambda: gf.to_host(gf.to_device(values, device, compress="always"), compress="always"),
    lambda: gf.to_host_async(there[::-1]).result()[::-1],
    lambda: gf.to_host(gf.to_device(gf.Table({"n": values}), device))["n"],
    lambda: (prepared.run(), gf.to_host(prepared.result))[1],
]
threads = [threading.Thread(target=repeat, args=[trip], daemon=True) for trip in trips]
for thread in threads:
    thread.start()
for _ in range(2 * len(threads)):
    started.acquire()
"""


@pytest.mark.parametrize(
    "leave", ["pass", "import ctypes; ctypes.PyDLL(None).exit(0)"], ids=["by Python", "by the C library"]
)
def test_exit_with_every_route_in_flight(device, leave):
    code = f"{IN_FLIGHT}\nkept = [gf.to_device_async(values, device), gf.to_host_async(there)]\n{leave}"
    run_python(code, device)


def test_a_fork_beside_running_transfers_harms_neither_side(device):
    code = """
for _ in range(5):
    result, running = gf.to_host(there), gf.to_host_async(there)
    if (child := os.fork()) == 0:
        signal.alarm(30)
        assert np.array_equal(result, values)
        for call in (running.result, lambda: gf.to_host(there), lambda: gf.to_host(gf.to_device(values, device))):
            try:
                assert np.array_equal(call(), values)
            except gf.Error as error:
                assert "spawn" in str(error), error
        del result, running, there
        sys.exit(0)
    assert np.array_equal(running.result(), values)
    assert os.waitpid(child, 0)[1] == 0
stop.set()
for thread in threads:
    thread.join()
assert not wrong
"""
    run_python(IN_FLIGHT + code, device, flags=["-Wignore::DeprecationWarning"])


@pytest.mark.parametrize("limit", [0, 64 << 10])
def test_a_low_memlock_limit_gives_the_right_bytes_or_a_clear_error(accelerator, limit):
    code = """
        import ctypes, resource, sys
        import numpy as np
        import gpuferry as gf

        libc, limit = ctypes.CDLL(None), int(sys.argv[2])
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (limit, limit))
        # Root is exempt until it gives up CAP_IPC_LOCK.
        header, sets = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        assert libc.capget(header, sets) == 0
        sets[0] &= ~(1 << 14)
        assert libc.capset(header, sets) == 0
        values = np.arange(4_000_000)
        if libc.mlock(ctypes.c_void_p(values.ctypes.data), ctypes.c_size_t(values.nbytes)) == 0:
            print("exempt")
            sys.exit()

        there = gf.to_device(values, sys.argv[1])
        for _ in range(3):  # A result is pinned when its memory is reused.
            assert np.array_equal(gf.to_host(there), values)
        try:
            pinned = gf.empty(values.shape, values.dtype, sys.argv[1], "pinned")
        except gf.Error as error:
            assert "pinn" in str(error), error
        else:
            gf.to_host(there, pinned)
            assert np.array_equal(gf.to_host(gf.to_device(pinned, sys.argv[1])), values)
    """
    if run_python(code, accelerator, limit) == "exempt\n":
        pytest.skip("this system does not enforce the limit")


@pytest.mark.parametrize("compiled", [0, 1], ids=["its first kernel", "a later one"])
def test_exit_while_another_thread_compiles(accelerator, compiled):
    code = """
    import ctypes, os, sys, threading, time

    # This handler runs last, so a compiler that still runs has time to meet what the others have destroyed.
    libc = ctypes.CDLL(None)
    libc.__cxa_atexit(libc.usleep, 500_000, None)
    import gpuferry as gf

    device = gf.Device(sys.argv[1])
    begun = threading.Semaphore(0)

    def compile_for_ever():
        while True:
            name = "k" + os.urandom(8).hex()
            begun.release()
            gf.Kernel(f"#include <gpuferry/kernel/portable.h>\\nGF_KERNEL void {name}() {{}}", name, device)

    threading.Thread(target=compile_for_ever, daemon=True).start()
    for _ in range(int(sys.argv[2]) + 1):
        begun.acquire()
    time.sleep(0.05)
    ctypes.PyDLL(None).exit(0)
    """
    run_python(code, accelerator, compiled)


def test_no_compilation_starts_on_another_thread_during_exit(accelerator):
    code = """
    import ctypes, os, sys, threading
    import gpuferry as gf

    device = gf.Device(sys.argv[1])
    gf.empty(1, "uint8", device)
    libc = ctypes.CDLL(None)
    begun, ended = ctypes.create_string_buffer(64), ctypes.create_string_buffer(64)
    # These run before gpuferry's handler, the last one first.
    for handler, semaphore in ((libc.sem_wait, ended), (libc.sem_post, begun)):
        libc.sem_init(semaphore, 0, 0)
        libc.__cxa_atexit(handler, semaphore, None)

    def compile_during_exit():
        name = "k" + os.urandom(8).hex()
        libc.sem_wait(begun)
        try:
            gf.Kernel(f"#include <gpuferry/kernel/portable.h>\\nGF_KERNEL void {name}() {{}}", name, device)
        except gf.Error as error:
            print(error, flush=True)
        libc.sem_post(ended)

    threading.Thread(target=compile_during_exit, daemon=True).start()
    libc.exit(0)
    """
    assert "the process is exiting" in run_python(code, accelerator)
