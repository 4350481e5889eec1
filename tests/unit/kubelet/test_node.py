"""The node's side, as far as it can run without a host of its own."""

import ast
import base64
import hashlib
import json
from pathlib import Path

import pytest

from ansible_collections.muster.kube.plugins.module_utils._agent import files, layout, teardown
from ansible_collections.muster.kube.plugins.module_utils._agent.checks import health, pod_check
from ansible_collections.muster.kube.plugins.module_utils._agent.containers import grpc
from ansible_collections.muster.kube.plugins.module_utils._agent.inspection import facts, foreign
from ansible_collections.muster.kube.plugins.module_utils._agent.model import HostChange
from ansible_collections.muster.kube.plugins.module_utils._agent.record import HostRecord
from ansible_collections.muster.kube.plugins.module_utils._agent.transaction import Transaction
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError


@pytest.fixture
def root(tmp_path, monkeypatch):
    for name in ("STATE_DIR", "RECORD", "LAST_GOOD", "ORIGINALS", "STAGED"):
        monkeypatch.setattr(layout, name, f"{tmp_path}/state{getattr(layout, name).removeprefix('/var/lib/muster')}")
    (tmp_path / "etc").mkdir()
    return tmp_path / "etc"


def write(root, **texts):
    """A change as far as its restart, from a record read afresh as each run does."""
    digests = {str(root / name): hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()}
    owned = {
        path: {"digest": digest, "essence": digest, "secret": False, "restores": True}
        for path, digest in digests.items()
    }
    record = HostRecord.load()
    order = HostChange(
        parts={"kubelet": {"files": owned, "stamp": "good", "notes": {}} if texts else None},
        write=dict.fromkeys(owned, 0o600),
        remove=[path for path in record.owned if path not in owned],
        contents={digests[str(root / name)]: base64.b64encode(text.encode()).decode() for name, text in texts.items()},
        restart=[layout.KUBELET],
    )
    transaction = Transaction(record, order)
    transaction.begin([])
    transaction.lay(order.write)
    transaction.remove_unwanted()
    return transaction


def contents(root):
    return {each.name: each.read_text() for each in root.iterdir()}


def test_a_roll_back_reaches_past_an_interrupted_run_to_the_last_good_files(root):
    write(root, a="good", b="good").commit()
    write(root, a="interrupted", c="interrupted")
    assert HostRecord.load().parts["kubelet"]["stamp"] is None
    failed = write(root, a="bad", d="bad")
    failed.roll_back()
    failed.forget_attempt()
    assert contents(root) == {"a": "good", "b": "good"}
    assert (HostRecord.load().parts["kubelet"]["stamp"], HostRecord.load().last_good) == ("good", None)


def test_a_change_that_awaits_confirmation_can_be_undone_by_a_later_run_and_not_once_it_is_confirmed(root):
    def later_run():
        return Transaction(HostRecord.load(), HostChange())

    write(root, a="good").commit()
    for text in ("first try", "second try"):
        waiting = write(root, a=text, b=text)
        waiting.complete()
        waiting.record.save()
    assert HostRecord.load().unconfirmed
    undoing = later_run()
    undoing.roll_back()
    undoing.forget_attempt()
    assert (contents(root), HostRecord.load().unconfirmed) == ({"a": "good"}, False)

    waiting = write(root, a="better")
    waiting.complete()
    waiting.record.save()
    later_run().confirm()
    later_run().roll_back()
    assert (contents(root), HostRecord.load().unconfirmed) == ({"a": "better"}, False)


def test_the_kubelets_reason_for_a_pod_that_does_not_start_is_its_innermost_cause():
    journal = [
        r'I1 x.go:1] "Started" pod="kube-system/check-1"',
        r'E1 x.go:1] "Failed" err="rpc error: code = Unknown desc = other" pod="default/other"',
        r'E1 x.go:1] "Failed" err="rpc error: code = Unknown desc = no plugin \"weave\"" pod="kube-system/check-1"',
    ]
    assert pod_check.kubelets_reason(journal, "check-1") == 'no plugin "weave"'


def test_removal_puts_back_the_file_that_ours_replaced_and_leaves_no_state(root):
    (root / "a").write_text("theirs")
    write(root, a="ours", b="ours").commit()
    write(root, a="ours again").commit()
    write(root).commit()
    assert contents(root) == {"a": "theirs"}
    assert not Path(layout.STATE_DIR).exists()


def test_a_file_damaged_on_the_way_replaces_nothing(root):
    (root / "a").write_text("good")
    with (root / "a").open("rb") as source, pytest.raises(MusterError, match="damaged on its way"):
        files.write(str(root / "a"), source, 0o600, "0" * 64)
    assert contents(root) == {"a": "good"}


@pytest.mark.parametrize(("text", "words"), [(json.dumps({"format": 4}), "newer"), ("{", "damaged"), ("[]", "damaged")])
def test_a_record_that_cannot_be_read_is_refused(root, text, words):
    Path(layout.STATE_DIR).mkdir()
    Path(layout.RECORD).write_text(text)
    with pytest.raises(MusterError, match=words):
        HostRecord.load()


def test_mounts_come_deepest_first_without_the_directory_itself_or_its_neighbours():
    points = ["/data\\040k", "/data\\040k/pods/a", "/data\\040k/pods/a/b", "/data\\040k2/x"]
    mountinfo = "\n".join(f"1 0 8:1 / {point} rw - ext4 /dev/a rw" for point in points)
    assert teardown.mounts_below("/data k", mountinfo) == ["/data k/pods/a/b", "/data k/pods/a"]


def test_the_fatal_line_is_picked_from_the_journal():
    journal = [
        'E1225 10:00:00.1 7 a.go:1] "noise"',
        *['E1225 10:00:01.2  7 run.go:72] "command failed" err="why"'] * 3,
        "I1 x",
    ]
    assert health.telling_lines(journal) == ['"command failed" err="why"']


@pytest.mark.parametrize(
    ("os_release", "family"),
    [
        ("ID=ubuntu\nID_LIKE=debian", "debian"),
        ('ID="rocky"\nID_LIKE="rhel centos fedora"', "redhat"),
        ("VERSION_ID=rhel\nID=arch", "other"),
    ],
)
def test_the_family_comes_from_os_release(os_release, family):
    assert facts.family(os_release) == family


def test_another_kubelets_flags_are_read_in_every_spelling():
    assert foreign.flags(["--a=1", "--b", "2", "-v", "3", "--c_d"]) == {"a": "1", "b": "2", "v": "3", "c-d": None}


def test_header_text_is_decoded_as_in_the_examples_of_rfc_7541():
    assert grpc.unhuffman(bytes.fromhex("9d29ad171863c78f0b97c8e9ae82ae43d3")) == "https://www.example.com"
    assert (
        grpc.unhuffman(bytes.fromhex("d07abe941054d444a8200595040b8166e082a62d1bff")) == "Mon, 21 Oct 2013 20:13:21 GMT"
    )
    assert grpc.literal_headers(bytes.fromhex("828785bf408825a849e95ba97d7f8925a849e95bb8e8b4bf")) == {
        "custom-key": "custom-value"
    }


def test_protobuf_fields_of_any_length_read_back():
    message = b"\x08\x96\x01" + grpc.encode(2, b"a" * 300) + grpc.encode(2, b"")
    assert grpc.decode(message) == {1: [(150).to_bytes(8, "big")], 2: [b"a" * 300, b""]}


@pytest.mark.parametrize("file", sorted(Path(layout.__file__).parent.rglob("*.py")), ids=lambda file: file.name)
def test_what_runs_on_a_node_parses_as_python_3_9(file):
    assert ast.parse(file.read_text(), feature_version=(3, 9)).body
