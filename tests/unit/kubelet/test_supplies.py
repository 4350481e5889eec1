import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ansible_collections.muster.kube.plugins.module_utils._errors import InputError
from ansible_collections.muster.kube.plugins.module_utils._host.sources import Source
from ansible_collections.muster.kube.plugins.plugin_utils._roles import cache
from support import images
from support.planning import elf
from support.servers import file_server

PACKINGS = {"plain": bytes, "gzip": images.gzipped, "zstd": images.zstd}
FORMS = {"docker": images.docker("tool:1"), "oci": images.oci("tool:1")}


def archive(planner, content, **more):
    return planner.supplies.archive(Source("seeds", planner.file("image.bin", content), **more))


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_read_and_a_cut_one_is_refused_by_name(planner, form, packing):
    content = PACKINGS[packing](FORMS[form])
    assert list(archive(planner, content).images) == ["docker.io/library/tool:1"]
    for length in (0, 100, 1024, 2048, len(content) // 2):
        with pytest.raises(InputError, match=r"image\.bin is truncated"):
            archive(planner, content[:length])


@pytest.mark.parametrize("form", FORMS)
def test_a_flipped_byte_is_found(planner, form):
    content = bytearray(FORMS[form])
    content[len(content) // 2] ^= 1
    with pytest.raises(InputError, match="does not match its digest"):
        archive(planner, bytes(content))


def test_an_archive_is_sent_as_it_is_unless_containerd_would_misname_it(planner):
    assert archive(planner, FORMS["docker"]).blob.path.endswith("image.bin")
    index = json.loads(images.untar(Path(archive(planner, FORMS["oci"]).blob.path).read_bytes())["index.json"])
    assert index["manifests"][0]["annotations"]["io.containerd.image.name"] == "docker.io/library/tool:1"


def test_an_image_with_only_a_tag_needs_a_name(planner):
    with pytest.raises(InputError, match="does not name its image"):
        archive(planner, images.oci("latest"))
    assert list(archive(planner, images.oci("latest"), name="r.io/a:2").images) == ["r.io/a:2"]


def test_an_archive_for_another_architecture_is_refused(planner):
    seeds = [planner.file("a.tar", images.oci("a:1", ["arm64"]))]
    assert "for arm64 only, and the host is amd64" in planner.plan(kubelet_seed_images=seeds).problems


def test_only_a_missing_or_different_image_is_sent(planner):
    seeds = [planner.file("a.tar", images.docker("a:1"))]
    joined = planner.joined(kubelet_seed_images=seeds)
    assert planner.plan(joined, kubelet_seed_images=seeds).plan.seeding.imports == []
    planner.file("a.tar", images.docker("a:1", ["other"]))
    assert len(planner.plan(joined, kubelet_seed_images=seeds).plan.seeding.imports) == 1


def test_no_name_in_a_package_leads_out_of_its_directory(planner):
    package = planner.file("cni.tar", images.tar({"../../escape": elf(), "README.md": b"words"}))
    programs = planner.supplies.programs(Source("cni", package), "amd64")
    assert list(programs) == ["escape"]
    assert Path(programs["escape"].path).parent.parent == planner.directory / "cache"


def test_a_big_file_is_hashed_once_until_it_changes(planner, monkeypatch):
    hashes = []
    monkeypatch.setattr(cache, "hashed", lambda *args, real=cache.hashed: hashes.append(1) or real(*args))
    source = Source("kubelet", planner.file("big", elf(content="a" * 100_000)))
    assert len({planner.supplies.binary(source, "amd64") for _host in range(3)}) == len(hashes) == 1
    changed = planner.file("big", elf(content="b" * 100_001))
    assert f"sha256:{planner.supplies.binary(source, 'amd64').digest}" == images.sha256(
        (planner.directory / changed).read_bytes()
    )


@pytest.fixture
def web(planner):
    planner.file("web/tool", elf())
    planner.file("web/SUMS", f"{'0' * 64}  other\n{images.sha256(elf())[7:]} *tool\n")
    with file_server(planner.directory / "web") as server:
        yield server


def test_hosts_share_one_checked_download(planner, web):
    source = Source("kubelet", f"{web.url}/tool", f"sha256:{web.url}/SUMS")
    with ThreadPoolExecutor() as forks:
        assert len(set(forks.map(lambda _host: planner.supplies.binary(source, "amd64"), range(6)))) == 1
    assert (sorted(web.requests), planner.warnings) == (["/SUMS", "/tool"], [])


def test_a_download_with_the_wrong_checksum_is_not_kept(planner, web):
    for _run in range(2):
        with pytest.raises(InputError, match="/tool has the checksum"):
            planner.supplies.binary(Source("kubelet", f"{web.url}/tool", "sha256:" + "0" * 64), "amd64")
    assert web.requests == ["/tool", "/tool"]


def test_a_failed_download_shows_the_cause_and_no_password(planner, web):
    url = web.url.replace("://", "://me:secret@")
    with pytest.raises(InputError) as error:
        planner.supplies.binary(Source("kubelet", f"{url}/gone?signature=secret"), "amd64")
    assert f"cannot download {web.url}/gone (HTTP 404)" in str(error.value)
    assert "has no checksum" in planner.warnings[0]
    assert "secret" not in str(error.value) + planner.warnings[0]


def test_the_cache_drops_what_was_used_longest_ago_but_nothing_that_a_run_may_still_need(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 250)
    kept = cache.DownloadCache(tmp_path)

    def use(name, days_ago=0):
        entry = kept.made(name, lambda draft: draft.write_bytes(bytes(100)))
        os.utime(entry.with_suffix(".lock"), (time.time() - days_ago * 86400,) * 2)
        return entry

    first, second = use("first", 9), use("second", 8)
    use("first", 2)
    third = use("third")
    assert (first.exists(), second.exists()) == (True, False)
    later = [use(name) for name in ("fourth", "fifth")]
    assert [entry.exists() for entry in (first, third, *later)] == [False, True, True, True]
