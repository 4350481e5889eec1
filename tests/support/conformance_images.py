"""The images that Kubernetes' conformance suite pulls. They share one layer, which holds the programs of them all.

Upstream's are made of Alpine's packages, and these of Debian's. busybox's web server stands in for Apache and nginx.
"""

import hashlib
import shlex

from ansible_collections.muster.kube.plugins.module_utils._lab import machine_image, packages
from ansible_collections.muster.kube.plugins.module_utils._lab.image_archive import Image
from ansible_collections.muster.kube.plugins.module_utils._lab.shell import run
from support import programs

_PACKAGES = "bind9-dnsutils,busybox,curl,iproute2,netcat-openbsd,openssl"
_PAGES = "/usr/local/apache2/htdocs"
_PREPARE = f"""
mkdir -p /applets /uploads {_PAGES}
busybox --install -s /applets
echo '<html><body><h1>It works!</h1></body></html>' > {_PAGES}/index.html
ln -s agnhost /agnhost-2
ln -s busybox /bin/sysctl
install -m 6755 /nonewprivs /usr/local/bin/nnp
openssl req -x509 -nodes -days 3650 -subj /CN=localhost -keyout /localhost.key -out /localhost.crt
groupadd --gid 50000 group-defined-in-image
useradd --uid 1000 --groups group-defined-in-image user-defined-in-image
# One test expects busybox's own error message from /bin/sh. Others expect `sh` to pass on a variable whose name has a
# hyphen, which of Debian's shells only bash does.
ln -sf busybox /bin/sh
ln -sf /bin/bash /applets/sh
"""
_PATH = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def _layer():
    built = programs.built("conformance")
    recipe = hashlib.sha256((_PACKAGES + _PREPARE).encode()).hexdigest()[:12]
    if not (file := built / f"layer-{recipe}.tar").exists():
        names = " ".join(shlex.quote(str(built / each)) for each in ("agnhost", "nonewprivs", "regression-issue-74839"))
        hooks = (f'cp {names} "$1"', f'chroot "$1" sh -ec {shlex.quote(_PREPARE)}')
        options = ["--variant=essential", f"--include={_PACKAGES},passwd", *machine_image.mirror_options()]
        options += [f"--customize-hook={hook}" for hook in hooks]
        with packages.locked(packages.default_cache()):
            run("mmdebstrap", *options, "bookworm", built / "draft.tar", env={"TMPDIR": "/var/tmp"}, timeout=1800)
            (built / "draft.tar").rename(file)
    return file.read_bytes()


def images():
    layer, tests = _layer(), "registry.k8s.io/e2e-test-images"

    def image(name, *command, path=f"{_PATH}:/applets", **more):
        return Image(name, layer, command, path, **more)

    yield image(f"{tests}/agnhost:2.56", "/agnhost", takes_arguments=True, arguments=["pause"])
    yield image(f"{tests}/busybox:1.37.0-1", "sh", path=f"/applets:{_PATH}")
    yield image(f"{tests}/jessie-dnsutils:1.7", "bash")
    yield image(f"{tests}/nonewprivs:1.3", "nnp")
    yield image(f"{tests}/regression-issue-74839:1.2", "/regression-issue-74839", takes_arguments=True)
    yield image("registry.k8s.io/pause:3.10.1", "/agnhost", "pause")
    serve = f"trap 'exit 0' TERM; httpd -f -h {_PAGES} & wait"
    for name in ("httpd:2.4.38-4", "httpd:2.4.39-4", "nginx:1.14-4", "nginx:1.15-4"):
        yield image(f"{tests}/{name}", "sh", "-c", serve)
