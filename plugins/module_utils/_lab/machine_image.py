"""The image that every lab machine starts from: Debian with systemd and sshd."""

from __future__ import annotations

import hashlib
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .packages import locked
from .shell import run

#: What even a small installation of Debian has, with Python and an ssh server.
STOCK_PACKAGES = (
    "systemd,systemd-sysv,dbus,python3,iproute2,procps,kmod,util-linux,mount,ca-certificates,openssh-server,sudo"
)
#: What the roles and the tests would install. A lab with no package source has them from the start.
NODE_PACKAGES = "python3-apt,containerd,runc,iptables,socat,ethtool,conntrack,haproxy,keepalived,wireguard-tools"
#: The host's kernel may lack WireGuard.
PACKAGES = f"{STOCK_PACKAGES},{NODE_PACKAGES},wireguard-go"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def source_line(suite: str) -> str:
    return f"deb http://deb.debian.org/debian {suite} main"


_SYSTEMD_FROM_TRIXIE = (
    "Package: src:systemd\nPin: release n=trixie\nPin-Priority: 1001\n\n"
    "Package: *\nPin: release n=trixie\nPin-Priority: 100\n"
)
#: More arguments for mmdebstrap, by suite.
SUITE_ARGUMENTS = {
    "forky": (
        # Its own systemd does not boot where the host has cgroup v1.
        *(source_line(suite) for suite in ("forky", "trixie")),
        f'--setup-hook=cd "$1/etc/apt"; mkdir -p preferences.d; echo "{_SYSTEMD_FROM_TRIXIE}" > preferences.d/systemd',
        # Its openssh-server no longer brings scp.
        "--include=openssh-client",
    )
}

# Runs in the new root. The masked units would reach for the kernel, which is the host's.
CUSTOMISE = """
set -eu
for unit in systemd-binfmt.service proc-sys-fs-binfmt_misc.automount proc-sys-fs-binfmt_misc.mount \\
    systemd-sysctl.service systemd-udevd.service getty.target console-getty.service systemd-modules-load.service \\
    sys-kernel-debug.mount sys-kernel-tracing.mount sys-kernel-config.mount dev-hugepages.mount \\
    sys-fs-fuse-connections.mount systemd-pstore.service systemd-journald-audit.socket \\
    apt-daily.timer apt-daily-upgrade.timer fstrim.timer e2scrub_all.timer e2scrub_reap.service; do
  ln -sf /dev/null "/etc/systemd/system/$unit"
done
rm -f /etc/systemd/system/*.wants/haproxy.service /etc/systemd/system/*.wants/keepalived.service
# A container must never reboot from inside. These only leave a request, for whoever can restart it from outside.
for command in shutdown reboot halt poweroff; do
  packaged=$(dpkg -L systemd-sysv | grep "bin/$command$")
  dpkg-divert --quiet --local --no-rename --divert "/usr/lib/lab-$command" --add "$packaged"
  rm "/sbin/$command"
  printf '#!/bin/sh\\necho "$0 $*" > /run/lab/power-request\\n' > "/sbin/$command"
  chmod 755 "/sbin/$command"
done
useradd --create-home --password '*' ops
echo 'ops ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/ops
printf '%s\\n' 'HostKey /run/lab/host_key' 'AuthorizedKeysFile /run/lab/authorized_keys' 'UsePAM no' \\
  'PasswordAuthentication no' > /etc/ssh/sshd_config.d/lab.conf
rm -f /etc/ssh/ssh_host_*
: > /etc/machine-id
: > /etc/resolv.conf
"""

# The container's first process. It opens up only what belongs to the container; see docs/lab.md.
ENTRY_POINT = """#!/bin/sh
set -eu
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
  mount -o remount,bind,rw /sys/fs/cgroup
else
  for controller in cpu cpuacct cpuset memory devices freezer blkio pids systemd; do
    mount -o remount,bind,rw "/sys/fs/cgroup/$controller"
  done
fi
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,rw /proc/sys/net

# The kubelet insists on these host-wide settings. It is shown plain files that already hold them.
mkdir -p /run/lab/sysctl
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \\
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file="/run/lab/sysctl/$(basename "${setting%=*}")"
  echo "${setting#*=}" > "$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done
# The kernel's boot id is the host's, and would not tell one start of the machine from the next.
cat /proc/sys/kernel/random/uuid > /run/lab/boot_id
mount --bind /run/lab/boot_id /proc/sys/kernel/random/boot_id
ln -sf /dev/null /dev/kmsg
mount --make-rshared /

if [ -n "${LAB_ROUTER:-}" ]; then
  ip address flush dev eth0; ip link set eth0 mtu "$LAB_MTU"; ip address add "$LAB_ADDRESS/32" dev eth0
  ip route add "$LAB_ROUTER" dev eth0
fi
for route in $LAB_ROUTES; do
  ip route replace "${route%=*}" via "${route#*=}"
done
install -m 600 /etc/lab/host_key /run/lab/host_key
install -m 644 /etc/lab/id.pub /run/lab/authorized_keys
exec /sbin/init
"""
ENTRY_PATH = "/usr/local/sbin/lab-entry"


def mirror_options() -> list[str]:
    return [f"--keyring={KEYRING}", *apt_options()]


def apt_options() -> list[str]:
    """mmdebstrap ignores the host's apt settings. A host that is set up for a snapshot mirror needs this one."""
    name = "Acquire::Check-Valid-Until"
    turned_off = run("apt-config", "shell", "CHECK", f"{name}/b").stdout.strip() == "CHECK='false'"
    return [f'--aptopt={name} "false"'] if turned_off else []


@dataclass(frozen=True)
class Recipe:
    name: str
    suite: str
    packages: str
    #: More arguments for mmdebstrap.
    arguments: tuple[str, ...] = ()

    @property
    def reference(self) -> str:
        """The tag follows the recipe, so a changed recipe is built afresh."""
        recipe = hashlib.sha256("".join((self.packages, CUSTOMISE, ENTRY_POINT, *self.arguments)).encode())
        return f"localhost/muster/{self.name}:{self.suite}-{recipe.hexdigest()[:12]}"

    @property
    def present(self) -> bool:
        return (
            bool(shutil.which("podman"))
            and not run("podman", "image", "exists", self.reference, check=False).returncode
        )

    def build(self, cache: Path) -> None:
        if self.present:
            return
        with locked(cache), tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
            if self.present:
                return
            entry, customise, root = (Path(scratch, name) for name in ("entry", "customise", "root.tar"))
            entry.write_text(ENTRY_POINT)
            customise.write_text(CUSTOMISE)
            run(
                "mmdebstrap",
                "--variant=minbase",
                f"--include={self.packages}",
                *mirror_options(),
                f'--customize-hook=install -m 755 {entry} "$1{ENTRY_PATH}"',
                f'--customize-hook=chroot "$1" sh < {customise}',
                self.suite,
                root,
                *self.arguments,
                env={"TMPDIR": "/var/tmp"},
                timeout=1800,
            )
            run("podman", "import", "--quiet", root, self.reference, timeout=600)


def recipe(suite: str, *, stock: bool = False) -> Recipe:
    """A stock machine has only the one source of packages that the stand-in for upstream answers for."""
    if stock:
        return Recipe("stock", suite, STOCK_PACKAGES, SUITE_ARGUMENTS.get(suite, (source_line(suite),)))
    return Recipe("machine", suite, PACKAGES, SUITE_ARGUMENTS.get(suite, ()))
