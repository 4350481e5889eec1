"""What `files` and `artifacts` take, and what may be written from an archive that came out of a pod."""

import io
import os
import tarfile
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from ansible_collections.muster.kube.plugins.module_utils._errors import InputError, MusterError
from ansible_collections.muster.kube.plugins.module_utils._job.files import destinations, options, packing, sources
from ansible_collections.muster.kube.plugins.module_utils._job.manifests import manifest
from ansible_collections.muster.kube.plugins.module_utils._job.options.sets import SetSpec
from ansible_collections.muster.kube.plugins.module_utils._job.running import plan
from ansible_collections.muster.kube.plugins.module_utils._pool import eviction
from ansible_collections.muster.kube.plugins.module_utils._pool.options.policy import DrainPolicy
from ansible_collections.muster.kube.plugins.module_utils._pool.pods import Pod
from ansible_collections.muster.kube.plugins.plugin_utils._job_paths import declared_jobs

words = st.sampled_from(["a", "b", "c", "..", "..", ".", "", "outside", "é x", ".muster-artifact"])
paths = st.builds(
    lambda start, parts: start + "/".join(parts),
    st.sampled_from(["", "", "./", "/", "ROOT/"]),
    st.lists(words, min_size=1, max_size=4),
)
kinds = st.sampled_from([tarfile.REGTYPE, *[tarfile.DIRTYPE, tarfile.SYMTYPE] * 2, tarfile.LNKTYPE, tarfile.FIFOTYPE])


def spec(**given):
    return SetSpec.of_one({"name": "job", "image": "x", **given}).jobs[0]


def artifact(dest):
    return spec(artifacts=[{"path": "/out", "dest": str(dest)}]).artifacts[0]


def archive(file, members):
    with tarfile.open(file, "w") as made:
        for name, kind, link in members:
            header = tarfile.TarInfo(name)
            header.type, header.linkname, header.mode, header.size = kind, link, 0o4777, 3 * (kind == tarfile.REGTYPE)
            made.addfile(header, io.BytesIO(b"bad"))
    return file


def snapshot(folder, without):
    found = (Path(top, name) for top, folders, files in os.walk(folder) for name in (*folders, *files))
    return {
        each: (each.lstat().st_mode, each.is_file() and each.read_bytes())
        for each in found
        if not each.is_relative_to(without)
    }


@settings(max_examples=400, phases=[Phase.explicit, Phase.generate])
@given(st.lists(st.tuples(paths, kinds, paths), max_size=10))
@example([("loop", tarfile.SYMTYPE, "loop//outside")])
def test_no_entry_is_written_outside_dest_and_no_link_leads_there(members):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        dest = root / "a/b/c/d/dest"
        dest.parent.mkdir(parents=True)
        for folder in dest.parents[:5]:
            (folder / "outside").write_text("precious")
        # Every absolute path stays within the scratch folder, should one ever be followed.
        members = [
            (
                *(
                    f"{root}{each.removeprefix('ROOT')}" if each.startswith(("/", "ROOT")) else each
                    for each in (name, link)
                ),
                kind,
            )
            for name, kind, link in members
        ]
        file = archive(root / "pod.tar", [(name, kind, link) for name, link, kind in members])
        before = snapshot(root, dest)
        destinations.save(artifact(dest), {"": file}, {"job": "1"})
        assert snapshot(root, dest) == before
        for each, (mode, _content) in snapshot(dest, root / "nothing").items():
            assert Path(os.path.realpath(each)).is_relative_to(dest)
            assert each.is_symlink() or (
                each.is_dir() or (each.is_file() and each.stat().st_ino != (root / "outside").stat().st_ino)
            )
            assert each.is_symlink() or not mode & 0o4002
        assert destinations.read_marker(dest) == {"job": "1"}


def test_a_chain_of_links_that_each_seem_to_stay_inside_is_broken(tmp_path):
    link = tarfile.SYMTYPE
    members = [
        ("here", link, "."),
        ("up", link, "here/.."),
        ("up/x", tarfile.REGTYPE, ""),
        ("here/y", tarfile.REGTYPE, ""),
    ]
    skipped = destinations.save(artifact(tmp_path / "dest"), {"": archive(tmp_path / "pod.tar", members)}, {"job": "1"})
    assert skipped == ["up", "up/x", "here/y"]


def test_dest_stays_whole_when_an_archive_is_damaged_or_too_large(tmp_path, monkeypatch):
    dest = artifact(tmp_path / "dest")
    destinations.save(dest, {"": archive(tmp_path / "good.tar", [("old", tarfile.REGTYPE, "")])}, {"job": "1"})
    new = archive(tmp_path / "new.tar", [(name, tarfile.REGTYPE, "") for name in "abc"])
    (tmp_path / "cut.tar").write_bytes(new.read_bytes()[:1537])
    before = snapshot(tmp_path, new)
    with pytest.raises(MusterError, match="cannot be unpacked"):
        destinations.save(dest, {"": tmp_path / "cut.tar"}, {"job": "2"})
    monkeypatch.setattr(destinations.untrusted, "MOST_ENTRIES", 1)
    with pytest.raises(MusterError, match="holds more than"):
        destinations.save(dest, {"": new}, {"job": "2"})
    assert snapshot(tmp_path, new) == before


def test_files_keep_their_content_time_links_and_executable_bit_with_no_help_from_tarfiles_filters(
    tmp_path, monkeypatch
):
    for name in ("extract", "extractall"):
        monkeypatch.delattr(tarfile.TarFile, name)
    out, dest = tmp_path / "out", tmp_path / "dest"
    (out / "bin").mkdir(parents=True)
    for name, mode in {"bin/tool": 0o6777, "notes": 0o011, destinations.MARKER: 0o644}.items():
        (out / name).write_text(name)
        (out / name).chmod(mode | 0o400)
    (out / "hard").hardlink_to(out / "bin/tool")
    (out / "old-marker").hardlink_to(out / destinations.MARKER)
    (out / "soft").symlink_to("bin/tool")
    for name in ("bin/tool", "bin"):
        os.utime(out / name, (86400, 86400))
    with tarfile.open(tmp_path / "pod.tar", "w") as made:
        made.add(out, ".")
    assert destinations.save(artifact(dest), {"": tmp_path / "pod.tar"}, {"job": "1"}) == []
    assert [(dest / name).read_text() for name in ("hard", "soft", "notes")] == ["bin/tool", "bin/tool", "notes"]
    assert [(dest / name).stat().st_mode & 0o7777 for name in ("bin/tool", "notes")] == [0o755, 0o600]
    assert [(dest / name).stat().st_mtime for name in ("bin/tool", "bin")] == [86400, 86400]
    assert destinations.read_marker(dest) == {"job": "1"}


@pytest.fixture
def app(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("app/main.c", "app/lib/main.pyc", "app/docs/build/x", "app/lib/docs/build/y", "app/.git/HEAD"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)
    return Path("app")


def scanned(**given):
    return sources.Scanner((), print).files_of(spec(**given))


@pytest.mark.parametrize(
    ("src", "dest", "target"),
    [
        ("app/", "/src", "/src"),
        ("app", "/src", "/src/app"),
        ("app/.", "/src/", "/src"),
        (" app/main.c ", "/src/", "/src/main.c"),
        ("app/main.c", "/etc/other.c", "/etc/other.c"),
        ("app/main.c", None, "/work/main.c"),
        ("app/", "sub", "/work/sub"),
        (".", None, "/work"),
    ],
)
def test_src_and_dest_mean_what_they_do_for_copy(app, src, dest, target):
    assert scanned(files=[{"src": src, "dest": dest}], working_dir="/work")[0].target == target


@pytest.mark.parametrize(
    ("exclude", "left"),
    [
        (".git/, *.pyc, build", {"main.c"}),
        (["/docs", "lib/*.pyc", "./.git"], {"main.c", "lib/docs/build/y"}),
        (["**/main.*", "docs/build"], {"lib/docs/build/y"}),
    ],
)
def test_exclude(app, exclude, left):
    (placed,) = scanned(files={"src": "app/", "dest": "/src", "exclude": exclude})
    assert {entry.path for entry in placed.tree.entries if entry.kind == "file"} == left


def test_contents_names_and_executable_bits_make_a_job_differ_and_nothing_else_here_does(app):
    def decided(existing=None, **more):
        job = spec(**{"files": [{"src": "app/", "dest": "/src"}], "artifacts": ["/out"], **more})
        return plan.decide(job, manifest.Setting(files=sources.Scanner((), print).files_of(job)), existing)

    def fingerprint(**more):
        return decided(**more).fingerprint

    seen = [fingerprint()]
    assert seen == ["vhxigjokrlp2e"], "every job with files would run again"
    # 0.2.0 sent .git too.
    finished = SimpleNamespace(fingerprint="2m46zvfm4avvc", verdict="succeeded", deleting=False, record=None)
    assert decided(finished).verb == "keep"
    os.utime(app / "main.c", (1, 1))
    (app / "main.c").chmod(0o600)
    assert fingerprint(artifacts=[{"path": "/out/", "dest": "x"}], keep_failed="1h", helper_image="y") == seen[0]
    for edit in (
        lambda: (app / "main.c").write_text("app/main.C"),
        lambda: (app / "main.c").chmod(0o700),
        lambda: (app / "main.c").rename(app / "other.c"),
        (app / "empty").mkdir,
    ):
        edit()
        seen.append(fingerprint())
        assert decided(finished).verb == "replace"
    assert len({*seen, fingerprint(artifacts=["/other"])}) == 6


def test_a_source_that_changes_after_it_was_read_is_not_sent(app, tmp_path):
    files = scanned(files=[{"src": "app/", "dest": "/src"}])
    first, second = (packing.pack(files, {}, 1, tmp_path) for _ in range(2))
    assert first.md5 == second.md5
    first.close(), second.close()
    (app / "main.c").write_text("edited")
    with pytest.raises(MusterError, match=r"main\.c has changed"):
        packing.pack(files, {}, 1, tmp_path)


def test_too_much_is_refused_without_reading_it(app):
    with (app / "huge").open("w") as file:
        file.truncate(options.MOST_BYTES * 100)
    with pytest.raises(InputError, match=r"files\[0\]\.src: holds more than 4 GiB"):
        scanned(files=[{"src": "app/", "dest": "/src"}])


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"files": ["app/"]}, r"files\[0\].dest: is missing"),
        ({"files": [{"src": "app/", "dest": "src"}]}, "must start with /"),
        ({"files": [{"src": "app/", "dest": "/a/../b"}]}, "hold no '..'"),
        ({"files": [{"src": "app/", "dest": "/"}]}, "cannot be replaced"),
        ({"files": [{"src": "app/*.c", "dest": "/a"}]}, "leave things out with exclude"),
        ({"files": [{"source": "app/"}]}, "unknown key 'source'"),
        ({"files": [{"src": "app/", "dest": "/a"}, {"src": "app/main.c", "dest": "/a"}]}, "End it with /"),
        ({"artifacts": ["/out/*.xml"]}, "is not one folder"),
        ({"artifacts": ["/out", "/out/"]}, "Keep one"),
        ({"artifacts": ["/out"], "wait": False}, "wait: is false"),
        ({"keep_failed": True}, "for how long"),
    ],
)
def test_what_cannot_be_meant_is_refused(app, given, words):
    with pytest.raises(InputError, match=words):
        scanned(**given)


def test_relative_paths_of_muster_jobs_start_beside_the_inventory(app, tmp_path, monkeypatch):
    (tmp_path / "inventory").mkdir()
    monkeypatch.chdir("/")
    job = {"files": ["app/", {"src": "app"}, {"src": "gone"}], "artifacts": ["out", {"path": "x", "dest": "reports/"}]}
    assert declared_jobs([job], {"ansible_inventory_sources": [str(tmp_path / "inventory")]}) == [
        {
            "files": [f"{tmp_path}/app/", {"src": f"{tmp_path}/app"}, {"src": "gone"}],
            "artifacts": ["out", {"path": "x", "dest": f"{tmp_path}/reports"}],
        }
    ]


@pytest.mark.parametrize(("rc", "later", "waits"), [(1, 5, True), (1, 61, False), (0, 61, True)])
def test_a_drain_waits_for_artifacts_to_be_fetched_and_not_for_a_pod_that_is_only_kept(rc, later, waits):
    states = {
        "main": {"terminated": {"exitCode": rc, "finishedAt": "1970-01-01T00:00:00Z"}},
        "muster-collector": {"running": {}},
    }
    pod = {
        "metadata": {"ownerReferences": [{"kind": "Job", "controller": True}]},
        "spec": manifest.build(spec(keep_failed="1h"), manifest.Setting())["spec"]["template"]["spec"],
        "status": {"containerStatuses": [{"name": name, "state": state} for name, state in states.items()]},
    }
    target = eviction.Target(DrainPolicy(600, False, False), ready=True, dead=False)
    assert (bool(eviction.wait_for_job(Pod.from_api(pod), target, 0, later)), Pod.from_api(pod).empty_dir) == (
        waits,
        False,
    )
