import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.kube.plugins.module_utils._job.reporting import screen
from ansible_collections.muster.kube.plugins.module_utils._job.reporting.logtext import LogText
from ansible_collections.muster.kube.plugins.module_utils._module import Reporter
from ansible_collections.muster.kube.plugins.module_utils._secrets import Secrets
from ansible_collections.muster.kube.plugins.module_utils._terminal import printable

STAMP = b"2026-01-01T00:00:00.000000000Z "
# Few distinct times, so that lines share a second and even a nanosecond.
LINES = st.lists(
    st.tuples(st.integers(0, 8), st.binary(max_size=5).map(lambda it: it.replace(b"\n", b""))), max_size=12
)


@given(LINES, st.lists(st.integers(0, 400), max_size=4), st.integers(1, 60), st.booleans())
def test_a_log_comes_out_once_and_whole_wherever_its_stream_is_cut(lines, cuts, chunk, last_newline):
    times = sorted(time for time, _ in lines)
    stamped = [
        b"2026-01-01T00:00:0%d.%09dZ %s" % (*divmod(time, 3), text)
        for time, (_, text) in zip(times, lines, strict=True)
    ]
    text, shown = LogText(1000), b""
    for cut in (*cuts, None):
        since = (text.since or "")[:19].encode()
        stream = b"".join(line + b"\n" for line in stamped if line >= since)
        stream = (stream if last_newline else stream[:-1])[:cut]
        text.resume()
        shown += b"".join(text.feed(stream[start : start + chunk]) for start in range(0, len(stream), chunk))
    whole = b"".join(line + b"\n" for _, line in lines)
    assert shown + text.flush() == whole
    assert text.tail(Secrets()) == (whole.decode(errors="replace").rstrip("\r\n"), True)


def test_a_line_with_no_end_is_kept_only_as_a_tail():
    text = LogText(100)
    assert not any(text.feed(chunk) for chunk in (STAMP, *[b"x" * 5000] * 100, b"end"))
    assert len(text.flush()) < 20_000
    assert text.tail(Secrets()) == ("x" * 97 + "end", False)


def test_the_cut_of_a_tail_never_shows_half_a_secret():
    secrets, text = Secrets(), LogText(20)
    secrets.add("the-whole-long-password")
    text.feed(STAMP + b"y" * 100 + b"the-whole-long-password and more\n")
    assert text.tail(secrets) == (" and more", False)


def test_output_that_comes_too_fast_is_counted_and_shown_again_once_it_slows():
    lines, now = [], [0]
    display = screen.Screen(Reporter(lines.append), lambda: now[0])
    display.show("job", b"line\n" * 100_000)
    display.show("job", b"unseen\n")
    shown = len(lines)
    assert 10_000 < shown < 20_000
    now[0] += 2
    display.show("job", b"calm\n")
    assert lines[shown:] == [f"job: {100_001 - shown} lines came too fast to show", "job | calm"]


@pytest.mark.parametrize("end", [b"", b"\n"])
def test_a_kubelets_error_is_told_from_a_line_of_the_job_with_the_same_words(end):
    text, words = LogText(1000), b"failed to create fsnotify watcher: too many open files"
    text.feed(STAMP + words + b"\n")
    assert text.kubelet_error() is None
    assert text.feed(words + end) + text.flush() == b""
    assert (text.kubelet_error(), text.tail(Secrets())[0]) == (words.decode(), words.decode())


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ("a\x1b[2J\x1b]0;title\x07\rb\r", "a b"),
        ("\x1b[1;31mred\x1b[0m", "\x1b[1;31mred\x1b[0m"),
        ("\x1b[31mleft on\nnext", "\x1b[31mleft on\x1b[0m\nnext"),
        ("\x1b]52;c;Y29weQ==\x1b\\a\x9b2Jb\x1bcc\x08\u202ed", "abcd"),
        ("tab\té 日本", "tab\té 日本"),
    ],
)
def test_only_colour_reaches_the_terminal(written, printed):
    assert printable(written) == printed


@given(st.text("\x1b[]0;2Jm\x07\r\n\x9b\\P", max_size=20))
def test_no_control_code_is_put_together_from_what_is_left_of_others(written):
    assert re.sub(r"\x1b\[[0-9;]*m|\n", "", printable(written)).isprintable()


def test_a_secret_that_a_control_code_splits_is_masked():
    report = Reporter()
    report.secrets.add("open-sesame")
    assert report.shown("open-\x1b[Ksesame") == report.shown("\x1b[31mopen\x1b[0m-sesame") == "********"


def test_keys_and_numbers_in_outputs_are_masked_and_no_entry_is_lost():
    secrets = Secrets()
    secrets.add("first-secret", "other-secret", 123456)
    masked = secrets.scrub_data({"first-secret": 1, "other-secret": [123456, 7, True]})
    assert masked == {"********": 1, "*********": ["********", 7, True]}
