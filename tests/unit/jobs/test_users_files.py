"""A job is sent none of the user's secrets, and replaces none of the user's files."""

import io
import json
import os
import tarfile
import time
from pathlib import Path

import pytest

from ansible_collections.muster.kube.plugins.module_utils._errors import InputError, MusterError
from ansible_collections.muster.kube.plugins.module_utils._job.files import destinations, sources
from ansible_collections.muster.kube.plugins.module_utils._job.files.options import Artifact
from ansible_collections.muster.kube.plugins.module_utils._job.manifests.manifest import Setting
from ansible_collections.muster.kube.plugins.module_utils._job.options.sets import SetSpec
from ansible_collections.muster.kube.plugins.module_utils._job.reporting import results
from ansible_collections.muster.kube.plugins.module_utils._job.running import plan
from ansible_collections.muster.kube.plugins.plugin_utils._job_paths import declared_jobs

KUBECONFIG = "clusters: []\ncontexts: []\nusers:\n- user:\n    client-key-data: aGk=\n"
OURS = ["inventory/.muster/shop/kubeconfig", "backups/shop-20260102T030405Z.tar.gz"]
PRIVATE = [".env", "app/.env.production", ".ssh/config", ".git/HEAD", "admin.conf"]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def read(folder):
    return {str(each.relative_to(folder)): each.read_text() for each in folder.rglob("[!.]*") if each.is_file()}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, {**dict.fromkeys([*OURS, *PRIVATE], KUBECONFIG), ".env.example": "A=", "app/main.c": "int"})
    return tmp_path


def step(*files):
    (job,) = SetSpec.of_one({"name": "job", "image": "x", "working_dir": "/src", "files": list(files)}).jobs
    return plan.decide(job, Setting(files=sources.Scanner((), print).files_of(job)), None)


def sent(planned):
    entries = ((each.target, entry) for each in planned.setting.files for entry in each.tree.entries)
    return sorted(f"{target}/{entry.path}".rstrip("/") for target, entry in entries if entry.kind == "file")


def test_private_files_are_left_out_unless_named_and_the_result_says_so(project):
    assert sent(step("./")) == ["/src/.env.example", "/src/app/main.c"]
    named = step("./", ".env", ".git")
    assert sent(named) == ["/src/.env", "/src/.env.example", "/src/.git/HEAD", "/src/app/main.c"]
    left_out = [os.path.relpath(each) for each in results.files_left_out(named)]
    assert left_out == [".ssh", "admin.conf", "app/.env.production", OURS[1], "inventory/.muster"]


@pytest.mark.parametrize("src", [*OURS, "inventory/.muster/", "link"])
def test_the_collections_own_secrets_are_refused_even_by_name(project, src):
    Path("link").symlink_to(OURS[0])
    with pytest.raises(InputError, match="collection's own secrets"):
        step(src)


def test_a_path_that_is_in_two_of_the_places_searched_is_refused(project):
    variables = {"ansible_inventory_sources": [str(project / "inventory")]}
    assert declared_jobs([{"files": ["app/"]}], variables) == [{"files": [f"{project}/app/"]}]
    (project / "inventory/app").mkdir()
    for src in ("./", "app"):
        with pytest.raises(InputError, match=f"ambiguous: it could be {project}/inventory.* or {project}"):
            declared_jobs([{"files": [src]}], variables)


def test_a_dest_on_another_machine_is_not_made_a_local_one(project):
    jobs = [{"artifacts": [{"path": "/out", "dest": "root@nas:/srv"}]}]
    assert declared_jobs(jobs, {}) == jobs


@pytest.fixture
def dest(tmp_path):
    return tmp_path / "reports"


def tar_of(folder, files):
    with tarfile.open(folder / "pod.tar", "w") as archive:
        for name in sorted({os.path.dirname(name) for name in files} - {""}):
            header = tarfile.TarInfo(name)
            header.type = tarfile.DIRTYPE
            archive.addfile(header)
        for name, text in files.items():
            header = tarfile.TarInfo(name)
            header.size = len(text)
            archive.addfile(header, io.BytesIO(text.encode()))
    return folder / "pod.tar"


def save(dest, files):
    destinations.save(Artifact("it", "/out", str(dest), False), {"": tar_of(dest.parent, files)}, {"job": "1"})


@pytest.mark.parametrize("has_a_list", [True, False], ids=["now", "marker of 0.2.0"])
def test_only_what_a_job_wrote_is_replaced(dest, has_a_list):
    save(dest, {"report": "1", "old/gone": "1", "old/edited": "1", "stale/gone": "1"})
    if not has_a_list:
        (dest / destinations.MARKER).write_text(json.dumps({"job": "0", "path": "/out", "size": 1, "checksum": "a"}))
        time.sleep(0.02)
    mine = {"notes": "mine", "old/edited": "mine", "kept/deep/notes": "mine"}
    write(dest, mine)
    for version in "23":
        save(dest, {"report": version})
        assert read(dest) == {"report": version, **mine}
    assert not (dest / "stale").exists()


@pytest.mark.parametrize("written", [{"notes": "job's"}, {"notes/below": "job's"}, {"own": "job's"}])
def test_a_file_of_the_users_that_is_in_the_way_is_named_and_nothing_changes(dest, written):
    save(dest, {"report": "1"})
    write(dest, {"notes": "mine", "own/notes": "mine"})
    with pytest.raises(MusterError, match=r"saved or changed there since: (notes|own)"):
        save(dest, {"report": "2", **written})
    assert read(dest) == {"report": "1", "notes": "mine", "own/notes": "mine"}


def test_the_users_files_outlast_a_run_that_is_killed_between_its_two_renames(dest):
    save(dest, {"report": "1"})
    write(dest, {"notes": "mine"})
    dest.rename(dest.with_name(".reports.muster-old"))
    save(dest, {"report": "2"})
    assert read(dest) == {"report": "2", "notes": "mine"}
