"""More builds from blank machines."""

import pytest

from support import until
from support.cluster_site import api_server_flags

pytestmark = pytest.mark.full

#: Makes the only package source from the installed haproxy and keepalived, install scripts included, and removes them.
UNINSTALL = """
rm -f /etc/apt/sources.list /etc/apt/sources.list.d/*; mkdir /srv/apt; cd /srv/apt
for name in haproxy keepalived; do
  mkdir -p /srv/$name/DEBIAN
  # /lib is a link to /usr/lib on the host, and a directory in the package.
  dpkg --listfiles $name | grep -vx /lib | tar --create --no-recursion --ignore-failed-read --files-from - |
    tar --extract -C /srv/$name
  for part in preinst postinst prerm postrm; do cp /var/lib/dpkg/info/$name.$part /srv/$name/DEBIAN/$part || true; done
  dpkg --status $name | grep -E '^(Package|Version|Architecture|Maintainer|Description):' > /srv/$name/DEBIAN/control
  dpkg-deb --build /srv/$name $name.deb
  { cat /srv/$name/DEBIAN/control; echo Filename: ./$name.deb; echo Size: $(stat -c %s $name.deb)
    echo SHA256: $(sha256sum < $name.deb | cut -c -64); echo; } >> Packages
  dpkg --purge $name
done
echo 'deb [trusted=yes] file:/srv/apt ./' > /etc/apt/sources.list
"""


def test_a_build_with_a_bad_flag_is_finished_and_the_control_plane_grows_and_takes_back_a_host_that_was_installed_anew(
    site, lab
):
    alone = {"control_plane": {"size": 1}}
    bad = site.run("muster.kube.cluster", once=alone | api_server_flags(no_such_flag="1"))
    bad.fails("kube-apiserver exits as it starts", "unknown flag: --no-such-flag")
    site.run("muster.kube.cluster", once=alone).succeeds()
    site.kubectl("create", "secret", "generic", "canary", "--from-literal=word=swordfish")
    site.run("muster.kube.cluster").succeeds()
    lab.reset("control-plane")
    site.run("muster.kube.cluster").succeeds()
    assert site.etcd_members("control-plane") == site.control_planes
    assert "c3dvcmRmaXNo" in site.kubectl(f"--server={lab.spec.server}", "get", "secret/canary", "-oyaml")


def test_hosts_without_haproxy_and_keepalived_get_them(site, lab):
    hosts = ["control-plane", "worker-1"]
    for host in hosts:
        lab.sh(host, UNINSTALL)
    assert set(site.on(hosts, "command -v haproxy keepalived").values()) == {""}
    site.declare(control_plane={"size": 1}, virtual_ip="10.213.0.100")
    site.variables["muster_pools"] = [{"name": "general", "machines": "worker-1", "size": 1}]
    site.run().succeeds()
    assert site.ready_nodes() == hosts
    assert "10.213.0.100" in site.kubeconfig.read_text()
    lab.restart("control-plane")
    until(lambda: site.kubectl("get", "--raw=/readyz", check=False) == "ok", "the virtual IP answers again", 180)
    assert site.run().succeeds().changed == 0
