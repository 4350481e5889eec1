"""Archives on the controller. The one in formats/ says what a released archive looks like."""

import gzip
import hashlib
import io
import json
import stat
import subprocess
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.kube.plugins.module_utils._control_plane import age, backups
from ansible_collections.muster.kube.plugins.module_utils._control_plane.config.table import BACKUP, Backups
from ansible_collections.muster.kube.plugins.module_utils._control_plane.operations.restore import revision_bump
from ansible_collections.muster.kube.plugins.module_utils._errors import InputError, MusterError
from support import ROOT

INDEX = json.loads((ROOT / "tests/unit/formats/backup-1.json").read_text())


def archive(**changes):
    """With the released index, and made-up text in place of the keys and the snapshot."""
    texts = {name: f"the text of {name}".encode() for name in reversed(INDEX["sha256"])}
    index = {**INDEX, "sha256": {name: hashlib.sha256(text).hexdigest() for name, text in texts.items()}, **changes}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, text in {"backup.json": json.dumps(index).encode(), **texts}.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text))
    return gzip.compress(packed.getvalue(), mtime=0)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    file = tmp_path_factory.mktemp("archive") / "a.tar.gz"

    def read(content):
        file.write_bytes(content)
        return backups.read(file, "muster_backup")

    return read


def test_a_backup_of_format_1_opens_whole(read):
    found, files = read(archive())
    assert (found.cluster, str(found.release), len(found.members), found.fixed["provider"]) == (
        "muster",
        "1.34.3",
        3,
        "routed",
    )
    assert {"ca.key", "etcd/ca.key", "front-proxy-ca.key", "sa.key", "encryption.yaml"} <= {
        path.removeprefix("/etc/kubernetes/pki/") for path in files
    }


@given(st.data())
def test_an_archive_that_is_cut_short_anywhere_is_refused(read, data):
    with pytest.raises(InputError, match="is not a whole backup"):
        read(archive()[: data.draw(st.integers(0, len(archive()) - 1))])


@given(st.data())
def test_a_flipped_bit_never_gives_other_content(read, data):
    damaged = bytearray(archive())
    damaged[data.draw(st.integers(0, len(damaged) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    try:
        found = read(bytes(damaged))
    except InputError:
        return
    assert found == read(archive())


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (archive(format=2), "written by a newer muster.kube"),
        (archive(sha256={"etcd.db": "0"}), "etcd.db is missing or has changed"),
        (b"an etcd snapshot", "is not a whole backup"),
    ],
    ids=["newer", "changed", "other"],
)
def test_what_is_not_a_backup_of_ours_is_refused(read, content, words):
    with pytest.raises(InputError, match=words):
        read(content)


def store(folder, second, kind="", keep=2, content=None, **settings):
    def fetch(to):
        to.write_bytes(content or archive(time=second))

    return backups.store(
        fetch, folder, "muster", kind, Backups(keep=keep, **settings), folder.with_suffix(".plain")
    ).name


def test_only_the_oldest_of_one_kind_and_cluster_are_pruned(tmp_path):
    others = [
        "muster-2-19700101T000000Z.tar.gz",
        "muster-19700101T000000Z.tar.gz.keep",
        store(tmp_path, 1, "-before-change"),
    ]
    for name in others:
        (tmp_path / name).touch()
    names = [store(tmp_path, second) for second in (2, 3, 4)]
    assert {path.name for path in tmp_path.iterdir()} == {".gitignore", *others, *names[1:]}
    assert stat.S_IMODE((tmp_path / names[-1]).stat().st_mode) == 0o600
    assert [store(tmp_path, 0, keep=1)] == [path.name for path in backups.of_cluster(tmp_path, "muster", "")]


def test_a_backup_that_arrives_damaged_prunes_nothing_and_is_not_kept(tmp_path):
    good = store(tmp_path, 1)
    with pytest.raises(MusterError, match="damaged on its way"):
        store(tmp_path, 2, keep=1, content=archive()[:-9])
    assert {path.name for path in tmp_path.iterdir()} == {".gitignore", good}


def test_the_backups_of_an_earlier_cluster_of_that_name_are_not_pruned(tmp_path):
    earlier = store(tmp_path, 1, content=archive(time=1, ca="another"))
    in_transit = tmp_path / ".muster-2-abc.partial"
    in_transit.touch()
    names = [store(tmp_path, second, keep=1) for second in (2, 3)]
    assert [path.name for path in backups.of_cluster(tmp_path, "muster")] == [earlier, names[-1]]
    assert in_transit.exists()


def test_git_sees_no_backup_in_a_folder_that_the_user_also_uses(tmp_path):
    (tmp_path / "muster-notes.tar.gz").touch()
    store(tmp_path, 1)
    store(tmp_path, 2, "-before-change")
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    seen = subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard"], cwd=tmp_path, text=True)
    assert seen.split() == [".gitignore", "muster-notes.tar.gz"]


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 10**6)), max_size=9))
def test_whichever_backups_are_restored_in_turn_no_resource_version_comes_again(restores):
    """Between two restores, the cluster takes ten thousand writes a second."""
    now, revision, taken = 1_800_000_000, 5000, [100]
    for pick, seconds in restores:
        now, revision = now + seconds, revision + 10_000 * seconds
        taken.append(revision)
        restored = taken[pick % len(taken)] + revision_bump(taken[pick % len(taken)], now)
        assert revision < restored < 2**53
        revision = restored


@pytest.fixture(params=["age", "ed25519", "rsa"])
def key_pair(request, tmp_path_factory):
    """The private key's file, and the public key."""
    file = tmp_path_factory.mktemp("key") / "key"
    if request.param == "age":
        subprocess.run(["age-keygen", "-o", file], check=True, capture_output=True)
        return file, subprocess.check_output(["age-keygen", "-y", file], text=True)
    subprocess.run(["ssh-keygen", "-q", "-N", "", "-t", request.param, "-f", file], check=True)
    return file, file.with_suffix(".pub").read_text()


def test_an_encrypted_backup_opens_with_the_real_age_and_leaves_nothing_in_clear(tmp_path, key_pair):
    private, public = key_pair
    folder, encrypt_to = tmp_path / "backups", BACKUP.parse({"encrypt_to": public}, "backup").encrypt_to
    store(folder, 1)
    names = [store(folder, second, encrypt_to=encrypt_to) for second in (2, 3, 4)]
    assert {path.name for path in tmp_path.rglob("*")} == {"backups", ".gitignore", *names[1:]}
    assert subprocess.check_output(["age", "-d", "-i", private, folder / names[-1]]) == archive(time=4)
    age.decrypt(folder / names[-1], tmp_path / "plain", private.read_text())
    assert (tmp_path / "plain").read_bytes() == archive(time=4)


def test_a_wrong_key_and_a_damaged_archive_are_told_apart(tmp_path, key_pair):
    private, public = key_pair
    file = tmp_path / store(tmp_path, 1, encrypt_to=(public.strip(),))
    other = subprocess.run(["age-keygen"], check=True, capture_output=True, text=True).stdout
    for key, words in ((other, "is not a key that"), (public, "is no private key")):
        with pytest.raises(InputError, match=f"muster_backup_key: {words}"):
            age.decrypt(file, tmp_path / "plain", key)
    whole = file.read_bytes()
    for damaged in (whole[:-1], whole[:-99] + bytes([whole[-99] ^ 1]) + whole[-98:], whole[:30]):
        file.write_bytes(damaged)
        with pytest.raises(InputError, match=r"muster_backup: .* is not a whole backup"):
            age.decrypt(file, tmp_path / "plain", private.read_text())


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ({"copy": "send.yml"}, "backup.copy: would send the cluster's keys away in clear"),
        ({"encrypt_to": "~/.ssh/id_ed25519.pub"}, r"encrypt_to\[0\]: is no public key"),
        ({"encrypt_to": "# nobody"}, "is no public key"),
        ({"encrypt_to": "AGE-SECRET-KEY-1ABC"}, "holds a private key"),
    ],
)
def test_settings_that_would_leak_or_lose_a_backup_are_refused(written, words):
    with pytest.raises(MusterError, match=words) as error:
        BACKUP.parse(written, "backup")
    assert "ABC" not in str(error.value)


def test_the_latest_is_the_newest_of_the_controllers_and_the_hosts(tmp_path):
    own, names = store(tmp_path, 5), [f"muster-19700101T00000{second}Z.tar.gz" for second in (3, 7)]
    stranger = "muster-2-19800101T000000Z.tar.gz"
    assert backups.choose("latest", "muster", tmp_path, {"a": [names[0], stranger]}) == ("", own)
    assert backups.choose("latest", "muster", tmp_path, {"a": names[:1], "b": names[1:]}) == ("b", names[1])
    assert backups.choose(names[0], "muster", tmp_path, {"a": names[:1], "b": names[1:]}) == ("a", names[0])
    with pytest.raises(InputError, match=f"Name one of these: {own}"):
        backups.choose(names[0], "muster", tmp_path, {})


def test_a_public_key_with_a_slip_in_it_is_refused():
    with pytest.raises(InputError, match=r"encrypt_to\[0\]: is damaged"):
        age.check_recipients(["age1" + "q" * 58], "encrypt_to")
