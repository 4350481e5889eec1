"""What the playbooks `patch` and `roll` add to a node's turn."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ... import _values as values
from ..._errors import InputError
from ..._labels import PREFIX
from ..._values import listed

Kind = Literal["", "patch", "roll"]
#: `version` moves these, behind its own checks of the skew.
KUBERNETES_PACKAGES = ("kubelet", "kubeadm", "kubectl", "kubernetes-cni", "cri-tools")
REBOOTS = ("when_needed", "always", "never")
_KERNEL = r"linux-image-.*|kernel(-core|-uek|-rt)?"


@dataclass(frozen=True)
class Patching:
    #: `security`, `all`, or names.
    packages: str | tuple[str, ...]
    reboot: str
    reboot_timeout: int
    lock_timeout: int


def parse_reboot(value: object, option: str) -> str:
    if str(value).lower() in ("true", "yes"):
        raise InputError(option, "true could mean when_needed or always. Write one of those.")
    if str(value).lower() in ("false", "no"):
        return "never"
    return values.choice(re.sub(r"(?<=\w)[- ](?=\w)", "_", str(value)), option, REBOOTS)


def parse_packages(value: object, option: str) -> str | tuple[str, ...]:
    written = [values.text(item, option) for item in values.sequence(value, option, commas=True)]
    names = tuple(dict.fromkeys(word for item in written for word in item.split()))
    if len(names) == 1 and names[0].lower() in ("security", "all", "*"):
        return names[0].lower().replace("*", "all")
    if (
        len(names) == 1
        and not isinstance(value, (list, tuple))
        and values.suggestion(names[0], ["security"]).startswith("Did")
    ):
        raise InputError(option, f"is {values.quoted(value)}. Did you mean 'security'? For a package, write a list.")
    for name in names:
        if name.lower() in ("security", "all"):
            raise InputError(option, f"'{name}' cannot be listed with packages. Give it alone, or only names.")
        if name in KUBERNETES_PACKAGES:
            raise InputError(option, f"a patch never moves {name}. Take it out, and change version instead.")
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9+._-]{0,200}", name) or name.endswith("-"):
            raise InputError(
                option, f"{values.quoted(name)} is not a package's name. Give it with no version or pattern."
            )
    return names


@dataclass(frozen=True)
class Updates:
    """What a survey found on a host."""

    #: Each package's name, and the version that it gets.
    packages: tuple[tuple[str, str], ...] = ()
    #: Why it needs a reboot already. Empty if it does not, or if that cannot be told.
    reboot: str = ""

    @property
    def names(self) -> list[str]:
        return [name for name, _version in self.packages]

    def reason(self, policy: Patching, *, rebooted: bool) -> str:
        """Why the node must be drained, or nothing. It has been `rebooted` if an earlier try of this patch did so."""
        count = len(self.packages)
        reasons = [f"update {listed(self.names, 3)}" if count <= 3 else f"update {count} packages"] if count else []
        if policy.reboot != "never" and self.reboot:
            reasons.append(f"reboot ({self.reboot})")
        elif policy.reboot == "always" and (count or not rebooted):
            reasons.append("reboot")
        return "; ".join(reasons)

    def details(self, policy: Patching) -> str:
        """For --check."""
        packages = ", ".join(f"{name} {version}" for name, version in self.packages)
        cause = self.reboot or ("a new kernel" if any(re.fullmatch(_KERNEL, name) for name in self.names) else "")
        if policy.reboot == "never":
            reboot = "would not reboot" + (cause and f", although it needs to ({cause})")
        elif cause or policy.reboot == "always":
            reboot = f"would reboot ({cause or 'reboot: always'})"
        else:
            reboot = "would reboot only if these ask for it" if packages else "needs no reboot"
        return f"{f'would install {packages}' if packages else 'has nothing to install'}, and {reboot}"


@dataclass(frozen=True)
class ExtraWork:
    """A run's patch or roll."""

    kind: Kind = ""
    #: What the user asked for. A rerun that asks for the same goes on where the last one stopped.
    request: str = ""
    #: The path of muster_roll_tasks on the controller.
    tasks: str = ""
    #: When the first of those runs began. A Node that has had its turn since is annotated with this.
    began: str = ""
    #: What muster_only names. None means everything.
    only: tuple[str, ...] | None = None

    @property
    def annotation(self) -> str:
        return f"{PREFIX}last-{self.kind}"

    def is_done(self, annotations: Mapping[str, str]) -> bool:
        return bool(self.began) and annotations.get(self.annotation) == self.began

    def reason(self, policy: Patching, updates: Updates | None, annotations: Mapping[str, str]) -> str:
        """Why a node must be drained for it, or nothing."""
        if self.kind == "roll":
            return "" if self.is_done(annotations) else f"run {self.tasks.rpartition('/')[2]}"
        return updates.reason(policy, rebooted=self.is_done(annotations)) if self.kind and updates else ""
