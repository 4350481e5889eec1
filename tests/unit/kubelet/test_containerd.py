import tomllib
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.kube.plugins.module_utils._agent import layout
from ansible_collections.muster.kube.plugins.module_utils._host.containerd import toml
from ansible_collections.muster.kube.plugins.module_utils._host.containerd.config import CRI, IMAGES, RUNTIME
from support import images
from support.planning import BLANK, elf

OLD_LAYOUT = {
    "plugins": {
        CRI: {
            "disable_apparmor": True,
            "max_concurrent_downloads": 9,
            "stream_server_port": "1",
            "containerd": {"snapshotter": "zfs", "runtimes": {"kata": {"sandbox_mode": "shim"}}},
        }
    }
}


def on(version):
    return replace(BLANK, containerd_version=version)


@pytest.mark.parametrize("version", ["1.6.20", "1.7.24"])
def test_containerd_1_gets_one_cri_plugin(planner, version):
    config = planner.plan(on(version), containerd_config=OLD_LAYOUT).runtime_config
    cri = config["plugins"][CRI]
    assert (config["version"], list(config["plugins"]), cri["cni"]["bin_dir"]) == (2, [CRI], "/opt/cni/bin")
    assert (cri["sandbox_image"], cri["disable_apparmor"]) == ("registry.k8s.io/pause:3.10.1", True)
    assert cri["containerd"]["runtimes"]["runc"]["options"] == {"SystemdCgroup": True}


@pytest.mark.parametrize(
    ("version", "number", "cni"),
    [
        ("2.0.6", 3, {"bin_dir": "/opt/cni/bin"}),
        ("2.1.5", 3, {"bin_dirs": ["/opt/cni/bin"]}),
        ("2.3.0", 3, {"bin_dirs": ["/opt/cni/bin"]}),
    ],
)
def test_containerd_2_gets_the_same_settings_in_its_own_layout(planner, version, number, cni):
    runc = {"runtime_type": "io.containerd.runc.v2", "options": {"SystemdCgroup": True}}
    assert planner.plan(on(version), containerd_config=OLD_LAYOUT).runtime_config == {
        "version": number,
        **({"imports": ["/etc/containerd/conf.d/*.toml"]} if version >= "2.2" else {}),
        "plugins": {
            CRI: {"stream_server_port": "1"},
            RUNTIME: {
                "disable_apparmor": True,
                "cni": {"conf_dir": "/etc/cni/net.d", **cni},
                "containerd": {"runtimes": {"runc": runc, "kata": {"sandboxer": "shim"}}},
            },
            IMAGES: {
                "max_concurrent_downloads": 9,
                "snapshotter": "zfs",
                **({"use_local_image_pull": True} if version >= "2.1" else {}),
                "pinned_images": {"sandbox": "registry.k8s.io/pause:3.10.1"},
                "registry": {"config_path": "/etc/containerd/certs.d"},
            },
        },
    }


@pytest.mark.parametrize(
    ("version", "plugins", "words"),
    [
        ("1.7.24", {RUNTIME: {}}, "uses the plugins of containerd 2"),
        ("2.0.6", {RUNTIME: {"cni": {"bin_dirs": ["/a"]}}}, "needs containerd 2.1"),
        ("1.7.24", {"cri": {}}, "version 1 name"),
        ("2.1.5", {CRI: "text"}, "Write it as a map"),
    ],
)
def test_a_layout_that_the_release_would_ignore_is_refused(planner, version, plugins, words):
    assert words in planner.plan(on(version), containerd_config={"plugins": plugins}).problems


def test_a_takeover_keeps_old_style_mirrors_and_turns_the_cri_on(planner):
    theirs = f'disabled_plugins = ["cri"]\n[plugins."{CRI}".registry.mirrors."docker.io"]\nendpoint = ["https://m"]'
    config = planner.plan(replace(BLANK, edited_runtime_config=theirs), containerd_takeover=True).runtime_config
    assert config["disabled_plugins"] == []
    assert config["plugins"][CRI]["registry"] == {"mirrors": {"docker.io": {"endpoint": ["https://m"]}}}


def test_mirrors_keep_their_order_and_credentials_go_by_the_real_host(planner):
    registries = {
        "docker.io": {"mirrors": ["z.example/v2/hub", "http://a.example"], "username": "me", "password": 'a"b'},
        "z.example": {"skip_verify": "yes"},
    }
    planned = planner.plan(containerd_registries=registries)
    hosts = tomllib.loads(planned.written[f"{layout.REGISTRIES}/docker.io/hosts.toml"])["host"]
    assert list(hosts) == ["https://z.example/v2/hub", "http://a.example"]
    assert hosts["https://z.example/v2/hub"] == {
        "capabilities": ["pull", "resolve"],
        "override_path": True,
        "skip_verify": True,
    }
    auths = planned.runtime_config["plugins"][CRI]["registry"]["configs"]
    assert auths == {"registry-1.docker.io": {"auth": {"username": "me", "password": 'a"b'}}}


def test_a_release_archive_decides_the_layout_and_replacing_the_runtime_wants_a_drain(planner):
    planner.file(
        "containerd-2.2.0-amd64.tgz",
        images.gzipped(images.tar({f"bin/{name}": elf(content=name) for name in ("containerd", "ctr")})),
    )
    planned = planner.plan(
        planner.joined(), containerd_version="2.2.0", containerd_archive="containerd-{version}-{arch}.tgz"
    )
    assert {"/usr/local/bin/containerd", "/usr/local/bin/ctr", "/etc/systemd/system/containerd.service"} < set(
        planned.written
    )
    assert (planned.runtime_config["version"], planned.plan.level) == (3, "drain")
    back = planner.plan(replace(planned.applied(), containerd_version="2.2.0"))
    assert (back.plan.packages, back.runtime_config["version"]) == (["containerd"], 2)
    assert "/usr/local/bin/containerd" in back.removed
    assert back.plan.reasons["containerd 2.2.0 to its package"] == "drain"


_TEXT = st.text(st.characters(exclude_categories=["Cs"]), max_size=8)
_VALUES = st.recursive(
    _TEXT | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXT, inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(_TEXT, _VALUES, max_size=3))
def test_any_table_reads_back_as_it_was_written(table):
    assert tomllib.loads(toml.dumps(table)) == table
