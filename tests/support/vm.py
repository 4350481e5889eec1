"""The VM tier: Debian guests under QEMU's software emulation, on the lab's bridge, each with a kernel of its own."""

import hashlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

from ansible_collections.muster.kube.plugins.module_utils._lab import host, inventory, machine_image, machines
from ansible_collections.muster.kube.plugins.module_utils._lab.shell import run
from support import until

_TOOLS = {
    "qemu-system-x86": "/usr/bin/qemu-system-x86_64",
    "grub-pc-bin": "/usr/lib/grub/i386-pc",
    "e2fsprogs": "/sbin/debugfs",
}
#: The links are the ones that Debian's kernel packages keep pointing at the newest kernel.
_GRUB = """set root=(hd0)
linux /vmlinuz root=/dev/vda rw console=ttyS0 net.ifnames=0 mitigations=off
initrd /initrd.img
boot
"""
_SWAP = "7b0c1f0e-5d1c-4f0a-9a55-3c2d1e0f9b11"
_SMALL_INITRAMFS = """cd "$1"; mkdir -p etc/initramfs-tools/conf.d usr/share/initramfs-tools/modules.d
printf 'MODULES=list\\nCOMPRESS=gzip\\nRESUME=none\\n' > etc/initramfs-tools/conf.d/lab
printf 'virtio_pci\\nvirtio_blk\\n' > usr/share/initramfs-tools/modules.d/lab"""
_CUSTOMISE = """set -eu
rm -f /etc/systemd/system/*.wants/haproxy.service /etc/systemd/system/*.wants/keepalived.service
systemctl enable systemd-networkd
systemctl mask apt-daily.timer apt-daily-upgrade.timer
echo 'HostKey /etc/ssh/lab_key' > /etc/ssh/sshd_config.d/lab.conf
mkdir -m 700 -p /root/.ssh
rm -f /etc/ssh/ssh_host_* /etc/hostname
: > /etc/machine-id
: > /etc/resolv.conf
"""


def kernels():
    """The two newest of Debian 12's own series that apt offers, as package names."""
    run("apt-get", "update", "-qq", check=False, timeout=300)
    found = re.findall(
        r"^linux-image-6\.1\.0-(\d+)-cloud-amd64$", run("apt-cache", "pkgnames", "linux-image-6.1.0").stdout, re.M
    )
    assert len(found) >= 2, "the VM tier needs a Debian 12 host whose apt offers two kernels"
    return [f"linux-image-6.1.0-{number}-cloud-amd64" for number in sorted(map(int, found))[-2:]]


def download(package, directory):
    subprocess.run(["apt-get", "download", "-qq", package], cwd=directory, check=True, timeout=600)
    return next(directory.glob(f"{package}_*.deb"))


def disk(cache, kernel, recipe):
    """Built once for each recipe."""
    wanted = f"{recipe.packages},udev,initramfs-tools,{kernel}"
    image = cache / f"vm-{hashlib.sha256((wanted + _SMALL_INITRAMFS + _CUSTOMISE).encode()).hexdigest()[:12]}.img"
    if not image.exists():
        with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
            root, script = Path(scratch, "root"), Path(scratch, "customise")
            script.write_text(_CUSTOMISE)
            hooks = f"--setup-hook={_SMALL_INITRAMFS}", f'--customize-hook=chroot "$1" sh < {script}'
            options = "--variant=minbase", f"--include={wanted}", *machine_image.mirror_options(), *hooks
            run("mmdebstrap", *options, recipe.suite, root, *recipe.arguments, timeout=1800)
            run("mkfs.ext4", "-q", "-d", root, image.with_suffix(".draft"), "6G", timeout=600)
        image.with_suffix(".draft").rename(image)
    return image


class Vm:
    """A context manager. In a lab with the stand-in for upstream, it is as Debian's installer leaves it, with swap."""

    def __init__(self, lab, directory, kernel="linux-image-cloud-amd64", name="vm", number=1):
        self._lab, self._directory, self._kernel, self.name = lab.spec, directory, kernel, name
        self.machine = self._lab.worker(self._lab.worker_count + 1 + number)
        self.address, self._tap = self.machine.address, f"muster-vm{number}{os.getpid() % 10**5}"

    def __enter__(self):
        if missing := [package for package, file in _TOOLS.items() if not Path(file).exists()]:
            host.install(missing)
        here = self._directory
        recipe = machine_image.recipe("bookworm", stock=self._lab.internet)
        run("cp", "--sparse=always", disk(self._lab.cache, self._kernel, recipe), here / "disk")
        run("truncate", "--size=512M", here / "swap")
        run("mkswap", f"--uuid={_SWAP}", here / "swap")
        self._personalise()
        (here / "grub.cfg").write_text(_GRUB)
        run(
            "grub-mkimage",
            "-O",
            "i386-pc",
            "-p",
            "/",
            "-c",
            here / "grub.cfg",
            "-o",
            here / "grub",
            "biosdisk",
            "ext2",
            "linux",
            "boot",
        )
        run("ip", "tuntap", "add", self._tap, "mode", "tap")
        self._qemu = None
        try:
            run("ip", "link", "set", self._tap, "master", machines.bridge(self._lab), "up")
            self._start()
            until(lambda: self.sh("echo up", check=False) == "up", f"the VM has booted; see {here / 'console'}", 600)
        except BaseException:
            self.__exit__()
            raise
        return self

    def _start(self):
        here = self._directory
        self._qemu = subprocess.Popen(
            [
                *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "Nehalem", "-m", "2G", "-smp", "2", "-nodefaults"),
                *("-display", "none", "-serial", f"file:{here / 'console'}", "-kernel", here / "grub"),
                *("-drive", f"file={here / 'disk'},format=raw,if=virtio,cache=unsafe", "-device", "virtio-rng-pci"),
                *("-drive", f"file={here / 'swap'},format=raw,if=virtio,cache=unsafe"),
                *("-netdev", f"tap,id=lab,ifname={self._tap},script=no,downscript=no"),
                *("-device", f"virtio-net-pci,netdev=lab,romfile=,mac={machines.mac_address(self.machine)}"),
            ],
            stdin=subprocess.DEVNULL,
        )

    def _personalise(self):
        route = f"[Route]\nDestination={self._lab.service_subnet}\nGateway={self._lab.gateway}\n"
        stock = {}
        if self._lab.internet:
            route = f"Gateway={self._lab.upstream.address}\n"
            stock = {
                "/etc/hosts": f"127.0.0.1 localhost\n127.0.1.1 {self.name}\n",
                "/etc/resolv.conf": f"nameserver {self._lab.upstream.address}\n",
                "/etc/fstab": f"/dev/vda / ext4 errors=remount-ro 0 1\nUUID={_SWAP} none swap sw 0 0\n",
                machines.CA_BUNDLE: (self._lab.tls / "ca.crt").read_text(),
            }
        files = {
            "/etc/hostname": self.name,
            "/etc/hosts": f"127.0.0.1 localhost\n{self.address} {self.name}\n",
            "/etc/systemd/network/lab.network": f"[Match]\nName=eth0\n[Network]\nAddress={self.address}/24\n{route}",
            "/etc/ssh/lab_key": (self._lab.ssh / "host_key").read_text(),
            "/root/.ssh/authorized_keys": (self._lab.ssh / "id.pub").read_text(),
            **stock,
        }
        for target, text in files.items():
            source = self._directory / "file"
            source.write_text(text)
            source.chmod(0o644 if "ssh" not in target else 0o600)
            script = f"rm {target}\ncd {os.path.dirname(target)}\nwrite {source} {os.path.basename(target)}\n"
            run("debugfs", "-w", "-f", "-", self._directory / "disk", stdin=script)

    def __exit__(self, *_):
        if self._qemu:
            self._qemu.kill()
            self._qemu.wait()
        run("ip", "link", "delete", self._tap)
        (self._directory / "disk").unlink()

    def reboot(self):
        ask = "cat /proc/sys/kernel/random/boot_id"
        before = self.sh(ask)
        self.sh("systemctl reboot", check=False)
        until(lambda: self.sh(ask, check=False) not in ("", before), "the VM has booted again", 600)

    def sh(self, script, *, check=True):
        login = (
            *inventory.ssh_options(self._lab),
            "-o",
            "ConnectTimeout=10",
            "-i",
            self._lab.ssh / "id",
            f"root@{self.address}",
        )
        return run("ssh", *login, "sh", "-eu", stdin=script, check=check, timeout=600).stdout.strip()
