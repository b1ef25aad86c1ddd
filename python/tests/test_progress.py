import os
import pty
import signal
import subprocess
import sys

import pytest

import gpuferry as gf

SOURCE = """#include <gpuferry/kernel/log.h>
#include <gpuferry/kernel/progress.h>
GF_KERNEL void work(GF_HANDLE(gf_progress, progress), GF_HANDLE(gf_writer, out), int stays) {
  gf_progress_add(progress, 2);
  gf_log(out, "{} \\xff", gf_thread_id());
  while (stays && !gf_cancelled(progress)) gf_pause(1000);
}"""


@pytest.fixture(scope="session")
def work(accelerator):
    return gf.Kernel(SOURCE, "work", accelerator)


def test_callbacks_and_the_default_sink(work, capsys):
    counts = []
    progress, log = gf.Progress(6, work.device, bar="no terminal", on_change=counts.append), gf.Log(device=work.device)
    work.launch(progress, log, 0, threads=3)
    gf.finish(None, progress, log, timeout=60)
    assert counts[-1] == progress.count == 6
    assert sorted(capsys.readouterr().err.splitlines()) == [f"{i} \\xff" for i in range(3)]


def test_an_error_in_a_callback_reaches_finish(work):
    progress, log = gf.Progress(device=work.device, on_change=lambda count: 1 / 0), gf.Log(len, work.device)
    work.launch(progress, log, 1, threads=1)
    with pytest.raises(ZeroDivisionError):
        gf.finish(None, progress, log, timeout=60)
    with pytest.raises(gf.InvalidArgumentError, match="sink must be callable"):
        gf.Log("file.txt", work.device)
    with pytest.raises(gf.InvalidArgumentError, match="total cannot be -1"):
        gf.Progress(-1, work.device)
    with pytest.raises(gf.InvalidArgumentError, match=r"argument 1 \(progress\): it is a gf_writer"):
        work.launch(log, progress, 0, threads=1)


def test_a_block_finishes_or_cancels(work):
    log = gf.Log(len, work.device)
    with gf.Progress(device=work.device) as progress:
        work.launch(progress, log, 0, threads=3)
    assert (progress.is_live, progress.count) == (False, 6)
    with pytest.raises(KeyboardInterrupt), progress:
        work.launch(progress, log, 1, threads=3)
        raise KeyboardInterrupt
    gf.finish(None, log, timeout=60)


def test_ctrl_c_stops_an_endless_kernel_under_a_bar(work):
    code = f"""
import gpuferry as gf
work = gf.Kernel({SOURCE!r}, "work", "{work.device}")
progress, log = gf.Progress(8, work.device, bar="endless"), gf.Log(len, work.device)
work.launch(progress, log, 1, threads=1)
try:
    gf.finish(None, progress, log, timeout=60)
except KeyboardInterrupt:
    gf.default_stream(work.device).synchronize(60)
    print("stopped at", progress.count)
"""
    ours, theirs = pty.openpty()
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=theirs, env=environment
    ) as child:
        os.close(theirs)
        screen = b""
        while screen.count(b"endless [######                  ]  25% 2/8") < 3:
            screen += os.read(ours, 4096)
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=120)[0] == b"stopped at 2\n"
        while b"cancelled" not in screen:
            screen += os.read(ours, 4096)
    os.close(ours)
    assert child.returncode == 0
