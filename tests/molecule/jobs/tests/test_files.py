"""Files in and artifacts out, on real kubelets."""

import os
import re
import shlex
import subprocess
import time
from pathlib import Path

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients import remote_command
from ansible_collections.muster.kube.plugins.module_utils._lab import busybox, image_archive
from support import until
from support.ansible import environment
from support.api_tier import token_kubeconfig
from support.cutting_proxy import CuttingProxy
from support.jobs import ON_OUR_WORKERS, failed, in_background, sh, statuses, succeeded
from support.lab import IMAGE

MB = 1 << 20
COPY = {"command": sh("cp -a /src/. /out; echo copied")}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MUSTER_HELPER_IMAGE", IMAGE)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("app").mkdir()
    Path("app/word").write_text("one")
    return tmp_path


def through(**more):
    """A job that copies app/ to out/."""
    return {**COPY, "files": [{"src": "app/", "dest": "/src"}], "artifacts": [{"path": "/out", "dest": "out"}], **more}


def tree(folder):
    """By path: a file's bytes and whether it is executable, a link's target, or None."""

    def of(each):
        return (
            os.readlink(each)
            if each.is_symlink()
            else None
            if each.is_dir()
            else (each.read_bytes(), os.access(each, os.X_OK))
        )

    return {
        str(each.relative_to(folder)): of(each) for each in Path(folder).rglob("*") if each.name != ".muster-artifact"
    }


def on(node):
    return {**ON_OUR_WORKERS, "nodeSelector": {"kubernetes.io/hostname": node}}


def phases(bench):
    return sorted(pod["status"]["phase"] for pod in bench.list("pods"))


def play(lab, bench, *jobs, kubeconfig=None):
    declared = [{**bench.defaults, "namespace": bench.namespace, **job} for job in jobs]
    # A relative `dest` is beside the inventory.
    Path("hosts").write_text("localhost ansible_connection=local\n")
    return lab.play(
        "muster.kube.jobs",
        inventory=Path("hosts").absolute(),
        variables={"muster_jobs": declared, "muster_kubeconfig": kubeconfig or lab.kubeconfig},
        cwd=Path.cwd(),
    )


def test_a_set_builds_on_one_node_tests_on_another_and_an_edit_reruns_what_depends_on_it(lab, bench):
    Path("checks").mkdir()
    Path("checks/expected").write_text("ONE")
    jobs = [
        {
            "name": "compile",
            "command": sh("mkdir build; tr a-z A-Z < word > build/word"),
            "working_dir": "/src",
            "files": "app/",
            "artifacts": "build",
            "pod_spec": on(lab.workers[0]),
        },
        {
            "name": "test",
            "command": sh("cp /inputs/compile/build/word /reports/; cmp /reports/word /data/checks/expected"),
            "files": [{"src": "checks", "dest": "/data"}],
            "needs": ["compile"],
            "artifacts": [{"path": "/reports", "dest": "app/reports/"}],
            "pod_spec": on(lab.workers[1]),
        },
        {"name": "apart", "command": "true"},
    ]

    def ran(result):
        return [name for name, entry in result["jobs"].items() if entry["changed"]]

    first = succeeded(bench.set(*jobs))
    assert [first["jobs"][name]["job"]["node"] for name in ("compile", "test")] == lab.workers[:2]
    (report,) = first["jobs"]["test"]["artifacts"]
    assert (tree("app/reports"), report["size"] > 0, len(report["checksum"])) == ({"word": (b"ONE", False)}, True, 71)
    os.utime("app/word", (0, 0))
    again = succeeded(bench.set(*jobs))
    assert (ran(again), again["jobs"]["test"]["artifacts"]) == ([], [report])

    Path("app/word").write_text("two")
    assert ran(bench.set(*jobs, check_mode=True)) == ["compile", "test"]
    result = failed(bench.set(*jobs), "job 'test' failed with exit code 1")
    assert (ran(result), Path("app/reports/word").read_text()) == (["compile", "test"], "TWO")
    Path("checks/expected").write_text("TWO")
    assert ran(succeeded(bench.set(*jobs))) == ["test"]
    until(lambda: phases(bench) == ["Succeeded"] * 3, "every pod has ended")
    until(lambda: all(job["status"].get("succeeded") for job in bench.list("jobs")), "Kubernetes agrees")

    uids = {pod["metadata"]["uid"] for pod in bench.list("pods")}
    subprocess.run(["rm", "-r", "app/reports"], check=True)
    assert (ran(succeeded(bench.set(*jobs))), Path("app/reports/word").read_text()) == (["test"], "TWO")
    subprocess.run(["rm", "-r", "cache"], check=True)
    assert ran(succeeded(bench.set(*jobs))) == []
    Path("checks/expected").write_text("THREE")
    failed(bench.set(*jobs), "needs the artifact /src/build of job 'compile'", "rerun")
    assert {pod["metadata"]["uid"] for pod in bench.list("pods")} == uids


def test_an_image_with_no_shell_under_restricted_and_all_that_a_folder_may_hold(lab, bench, home):
    name = "localhost/muster/only-cp:lab"
    (home / "image.tar").write_bytes(
        image_archive.archive(
            image_archive.Image(name, image_archive.tar({"cp": busybox.BUSYBOX.read_bytes()}, {}, ()), ["/cp"])
        )
    )
    lab.copy(lab.workers[0], home / "image.tar", "/var/tmp/only-cp.tar")
    lab.sh(lab.workers[0], "ctr -n k8s.io images import /var/tmp/only-cp.tar")
    lab.kubectl("label", "namespace", bench.namespace, "pod-security.kubernetes.io/enforce=restricted")
    for folder in ("empty", "with space/été", ".git", "l" * 120):
        Path("app", folder).mkdir(parents=True)
    Path("app/with space/été/$(id) 'x'\n").write_text("odd")
    Path("app/run").write_text("#!/bin/sh")
    Path("app/run").chmod(0o700)
    Path("app/with space/up").symlink_to("../word")
    expected = {name: held for name, held in tree("app").items() if name != ".git"} | {"settings": (b"set", False)}
    Path("app/outside").symlink_to("/etc/passwd")
    Path("settings.conf").write_text("set")
    security = {"runAsNonRoot": True, "runAsUser": 4321, "seccompProfile": {"type": "RuntimeDefault"}}
    container = {"securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}}
    result = bench.job(
        image=name,
        command=["/cp", "-dr", "/src/.", "/out"],
        pod_spec={**on(lab.workers[0]), "securityContext": security, "containers": [container]},
        files=[{"src": "app/", "dest": "/src", "exclude": ".git"}, {"src": "settings.conf", "dest": "/src/settings"}],
        artifacts=[{"path": "/out", "dest": "out"}],
    )
    assert ["outside" in warning for warning in succeeded(result)["warnings"]] == [True]
    assert tree("out") == expected


def test_a_matrix_with_retries_and_a_sidecar_has_a_folder_for_each_entrys_last_try(lab, bench):
    script = """test ! -e /src/used; touch /src/used; echo "$(cat /src/word) $N" > /out/said; chmod 600 /out/said
        if [ "$N" = b ] && [ ! -e /cache/tried ]; then touch /cache/tried /out/first-try; exit 1; fi"""
    entries = {
        **through(command=sh(script), name="shards", matrix=[{"N": n} for n in "abc"], parallelism=2, retries=1),
        "sidecars": [{"name": "server", "image": IMAGE, "command": ["sleep", "9999"]}],
        "cache": {"key": bench.namespace},
        "pod_spec": on(lab.workers[0]),
    }
    total = {"name": "total", "needs": ["shards"], "command": sh("cat /inputs/shards/out/*/said")}
    result = succeeded(bench.set(entries, total))
    assert result["jobs"]["total"]["stdout_lines"] == ["one a", "one b", "one c"]
    assert sorted(tree("out")) == ["0", "0/said", "1", "1/said", "2", "2/said"]


@pytest.mark.parametrize("is_silent", [False, True], ids=["broken", "ended with no error"])
def test_streams_that_are_cut_are_resumed(lab, bench, home, monkeypatch, is_silent):
    Path("app/big").write_bytes(os.urandom(24 * MB))
    run, shortened = remote_command.Container.run, []

    def losing_the_end(self, command, *, stdout=None, **options):
        room = [7 * MB + 13]

        def some(data):
            stdout(data[: max(room[0], 0)])
            room[0] -= len(data)

        shortened.append(bool(stdout))
        return run(self, command, stdout=stdout and some, **options)

    with CuttingProxy(lab.kubeconfig, home) as proxy:
        if is_silent:
            monkeypatch.setattr(remote_command.Container, "run", losing_the_end)
        else:
            proxy.cut_after = 9 * MB
        result = succeeded(bench.job(**through(kubeconfig=str(proxy.kubeconfig))))
    assert tree("out") == tree("app")
    assert (sum(shortened) if is_silent else proxy.cuts) >= 4
    assert len(result["job"]["pods"]) == 1


@pytest.mark.parametrize("during", ["upload", "download"])
def test_a_killed_playbook_leaves_no_partial_file_and_the_rerun_repeats_no_command(lab, bench, home, during):
    job = through(name="copy", retries=2)
    succeeded(bench.job(**through()))
    before = tree("out")
    Path("app/big").write_bytes(os.urandom(24 * MB))
    job |= (
        {"command": sh("head -c 24000000 /dev/zero > /out/big; echo copied"), "files": []}
        if during == "download"
        else {}
    )
    with CuttingProxy(lab.kubeconfig, home) as proxy:
        proxy.cut_after, proxy.stalls = 8 * MB, True
        run = play(lab, bench, job, kubeconfig=proxy.kubeconfig)
        until(lambda: proxy.cuts, "the stream has stalled")
        run.kill()
    assert tree("out") == before
    assert not [each for each in bench.cleanup(older_than=0)["deleted"] if each["name"].startswith("copy")]
    play(lab, bench, job).succeeds()
    assert tree("out") == (tree("app") if during == "upload" else {"big": (bytes(24_000_000), False)})
    assert len(bench.list("pods", "muster.kube/job=copy")) == 1


def test_a_success_whose_pod_is_lost_in_the_download_is_not_repeated_unasked(lab, bench, home):
    job = {
        "name": "copy",
        "command": sh("head -c 24000000 /dev/zero > /out/big"),
        "retries": 2,
        "artifacts": [{"path": "/out", "dest": "out"}],
    }
    with CuttingProxy(lab.kubeconfig, home) as proxy:
        proxy.cut_after, proxy.stalls = 8 * MB, True
        run = play(lab, bench, job, kubeconfig=proxy.kubeconfig)
        until(lambda: proxy.cuts, "the stream has stalled")
        lab.kubectl("delete", "pods", "--all", "--namespace", bench.namespace)
        proxy.stalls = False
        run.fails("job 'copy' succeeded, but its artifact /out is not in", "rerun")
    time.sleep(12)
    play(lab, bench, job).fails("set rerun")
    assert (bench.list("pods"), Path("out").exists()) == ([], False)


def test_with_the_controller_gone_for_good_no_pod_stays(lab, bench, home):
    Path("app/big").write_bytes(os.urandom(12 * MB))
    limits = {"start_timeout": 15, "timeout": 5}
    waiting = through(name="waiting", artifacts=[], **limits)
    done = {
        "name": "done",
        "command": sh("sleep 2; touch /out/x"),
        "artifacts": [{"path": "/out", "dest": "out"}],
        **limits,
    }
    with CuttingProxy(lab.kubeconfig, home) as proxy:
        proxy.cut_after, proxy.stalls = 4 * MB, True
        run = play(lab, bench, waiting, done, kubeconfig=proxy.kubeconfig)
        run.wait_for("done: running on")
        run.kill()
    until(lambda: not {"Pending", "Running"} & set(phases(bench)), "every pod has ended", 45)
    until(lambda: [job["name"] for job in bench.info(status="succeeded")["jobs"]] == ["done"], "its Job has ended", 15)
    play(lab, bench, done).fails("job 'done' succeeded, but", "rerun")


def test_what_is_missing_gives_one_clear_error(lab, bench, home):
    failed(bench.job(**through(files=[{"src": "ap/", "dest": "/src"}])), "files[0].src: there is no file or folder ap/")
    failed(
        bench.job(**through(artifacts=[{"path": "/out", "dest": "app"}])), "artifacts[0].dest: ", "no job has put there"
    )
    bench.create("serviceaccounts", "narrow")
    bench.grant("narrow")
    narrow = token_kubeconfig(lab.cluster, home / "narrow", bench.namespace, "narrow")
    failed(bench.job(**through(kubeconfig=str(narrow))), "need pods/exec in namespace", "Grant get and create")
    assert bench.list("jobs") == []

    after = {"name": "after", "command": "true", "needs": ["typo"]}
    for where in ("/src/biuld", "/reprots"):
        typo = through(name="typo", command="true", artifacts=[{"path": where, "dest": "out"}])
        result = failed(bench.set(typo, after), f"succeeded, but its artifact folder {where} is missing or empty")
        assert (statuses(result)["after"], Path("out").exists()) == ("skipped", False)
    typo["artifacts"][0]["optional"] = True
    assert statuses(succeeded(bench.set(typo, after))) == {"typo": "succeeded", "after": "succeeded"}


def test_a_full_disk_on_the_node_gives_one_clear_error(lab, bench):
    Path("app/big").write_bytes(os.urandom(3 * MB))
    node = lab.workers[0]
    filling = sh("head -c 2500000 /dev/zero > /out/big")
    for options, words in (
        (through(), "could not be sent its files"),
        (through(files=[], command=filling), "could not be collected"),
    ):
        running = in_background(
            bench.job, **options, name=words, pod_spec={**on(node), "schedulingGates": [{"name": "test"}]}
        )
        (pod,) = until(
            lambda: [pod for pod in bench.list("pods") if pod["spec"].get("schedulingGates")], "it has a pod"
        )
        volumes = f"/var/lib/kubelet/pods/{pod['metadata']['uid']}/volumes"
        lab.sh(node, f"mkdir -p {volumes}; mount -t tmpfs -o size=4m small {volumes}")
        try:
            bench.cluster.patch(bench.path("pods", pod["metadata"]["name"]), {"spec": {"schedulingGates": None}})
            failed(running.result(), words, "disk is full")
        finally:
            bench.job(words, state="absent")
            lab.sh(node, f"umount -R {volumes}", check=False)


@pytest.mark.parametrize("full", ["cache", "saved"])
def test_a_full_disk_where_the_task_runs_gives_one_clear_error_and_loses_nothing(lab, bench, home, full):
    job = {
        "name": "big",
        "command": sh("head -c 3000000 /dev/zero > /out/big"),
        "artifacts": [{"path": "/out", "dest": "saved/out"}],
    }
    run = play(lab, bench, job)
    run.kill()
    Path(full).mkdir(exist_ok=True)
    # The small disk is seen by this one command alone.
    script = f"mount -t tmpfs -o size=1m small {full}; {shlex.join(run.process.args)}; ls -A saved"
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script],
        env=environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    assert re.search(r"could not be (collected|saved).*No space left on device.*does not repeat", done.stdout), (
        done.stdout
    )
    assert done.stdout.rstrip().splitlines()[-1].startswith("localhost "), "nothing is left in saved"
    play(lab, bench, job).succeeds()
    assert (Path("saved/out/big").stat().st_size, len(bench.list("pods"))) == (3_000_000, 1)


def test_a_job_that_times_out_still_gives_its_report(bench):
    result = failed(bench.job(**through(command=sh("echo so far > /out/report; sleep 999"), timeout=3)), "ran past")
    assert (result["job"]["reason"], Path("out/report").read_text()) == ("DeadlineExceeded", "so far\n")


def test_a_failed_pod_is_kept_to_be_entered_until_its_time_is_up(lab, bench):
    result = bench.job(command=sh("echo clue > /src/clue; exit 3"), files=through()["files"], retries=1, keep_failed=15)
    failed(result, "exit code 3")
    line = re.search(r"kubectl (exec .* --) sh", result["msg"])[1].replace(" -it", "")
    assert lab.kubectl(*line.split(), "cat", "/job/src/clue", "/job/src/word") == "clue\none"
    assert (bench.cleanup(older_than=0)["changed"], phases(bench)) == (False, ["Failed", "Running"])
    assert bench.info()["jobs"][0]["status"] == "failed"
    until(lambda: phases(bench) == ["Failed", "Failed"], "its time is up", 40)
    assert bench.cleanup(older_than=0)["changed"]
    succeeded(bench.job(command="true", keep_failed="1h"))
    until(lambda: "Running" not in phases(bench), "a pod that has succeeded is not kept", 20)
