"""Names from users' data, progress and Ctrl-C."""

import os
import pty
import select
import signal
import subprocess

import pyarrow as pa

UNRULY = 'a\x1b[2J\n"\\\x7f\x9b\u202e'
ESCAPED = 'a\\x1b[2J\\n"\\\\x7f\\u009b\\u202e'


def test_control_characters_stay_text(tool, save):
    file = save(pa.table({UNRULY: [UNRULY], "nest": [{UNRULY: UNRULY}]}), name=UNRULY)
    report = tool.load(file, "--verify", "--head", "1")
    assert (report["file"], report["columns"][0]["name"]) == (str(file), UNRULY)
    assert report["head"] == [[UNRULY, {UNRULY: UNRULY}]]

    text = tool.text("load", file, "--device", "cpu", "--head", "1")
    assert text.replace("\n", "").isprintable()
    assert [line.startswith(ESCAPED) for line in text.splitlines()[-3:]] == [True, False, True]
    assert tool.run("load", UNRULY, "--device", "cpu", status=1).stderr.decode().removesuffix("\n").isprintable()
    assert ESCAPED in tool.run(UNRULY, status=2).stderr.decode()


def test_invalid_utf8_stays_text(tool, save):
    file = save(pa.table({"caf???????": [1]}))
    file.write_bytes(file.read_bytes().replace(b"caf???????", b"caf\xe9-\xc0\x80\xed\xa0\x80"))
    assert tool.load(file, "--verify")["columns"][0]["name"].startswith("caf\ufffd-\ufffd")
    assert "caf\\xe9-\\xc0\\x80\\xed\\xa0\\x80" in tool.text("load", file, "--device", "cpu", "--head", "0")
    assert "caf\\xe9" in tool.load_error(b"caf\xe9")["message"]


def test_wide_and_long_values_keep_the_columns_aligned(tool, save):
    file = save(pa.table({"a": ["東京", "é" * 99], "b": [1, 2]}))
    lines = tool.text("load", file, "--device", "cpu", "--head", "2").splitlines()
    assert lines[-2:] == ["東京" + " " * 46 + "1", "é" * 45 + "...  2"]


def test_a_terminal_shows_progress_and_ctrl_c_ends_it(tool, device_name):
    screen, terminal = pty.openpty()
    # Nothing is ever written to its input, so the read lasts until the signal.
    with subprocess.Popen(
        [tool.path, "load", "/dev/stdin", "--device", device_name],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=terminal,
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            shown = b""
            while b"\rReading" not in shown:
                assert select.select([screen], [], [], 60)[0], shown
                shown += os.read(screen, 4096)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == -signal.SIGINT
        finally:
            process.kill()
            os.close(screen)
            os.close(terminal)


def test_nothing_but_errors_goes_to_a_standard_error_that_is_no_terminal(tool, save, sample):
    assert tool.run("load", save(sample), "--device", "cpu", "--verify").stderr == b""
