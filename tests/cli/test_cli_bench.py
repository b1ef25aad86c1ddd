import pytest

MIB = 1 << 20


def test_rates_stand_beside_the_link(tool, device_name):
    report = tool.json("bench", "--device", device_name, "--mib", "2")
    assert report["device"]["name"] == device_name
    assert [(row["work"], row["bytes"]) for row in report["rows"]] == [
        ("up", 2 * MIB),
        ("up, every other element", MIB),
        ("up, 512 arrays", 2 * MIB),
        ("down to a new array", 2 * MIB),
        ("down into out", 2 * MIB),
    ]
    for row in report["rows"]:
        assert row["seconds"] > 0
        assert row["copies"] in (1, 2)
        assert (row["link_seconds"] is None) == (device_name == "cpu")


def test_sizes_run_from_eight_bytes_to_the_largest(tool):
    rows = tool.json("bench", "sizes", "--device", "cpu", "--mib", "3")["rows"]
    assert [row["bytes"] for row in rows if row["work"] == "up"] == [8**power for power in range(1, 8)] + [3 * MIB]


def test_the_text_says_when_the_device_is_no_gpu(tool):
    assert "function, not speed" in tool.text("bench", "--device", "cpu", "--mib", "1")


@pytest.mark.parametrize("words", [["speed"], ["--mib", "0"], ["--mib", "x"]])
def test_bad_arguments_are_usage_errors(tool, words):
    assert words[0].encode() in tool.run("bench", *words, status=2).stderr


def test_more_than_the_device_holds_is_refused(tool):
    error = tool.json("bench", "--device", "cpu", "--mib", str(1 << 20), status=1)["error"]
    assert error["code"] == "out_of_memory"
