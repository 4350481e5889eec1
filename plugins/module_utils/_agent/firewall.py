"""Has ufw and firewalld follow our files, as those are now. Where the files are gone, that closes what they opened."""

from __future__ import annotations

from . import layout, system
from .inspection import firewalls


def follow_our_files() -> None:
    wanted, held = system.read(layout.UFW_RULES).splitlines()[1:], firewalls.ufw_rules()
    if system.which("ufw"):
        # A rule that the host's owner has made stays theirs.
        for rule in (rule for rule in wanted if rule not in held):
            system.run("ufw", *rule.replace("allow", "prepend allow", 1).split(), "comment", firewalls.COMMENT)
        for rule in (rule for rule, ours in held.items() if ours and rule not in wanted):
            system.run("ufw", *rule.replace("allow", "delete allow", 1).split())
    if system.units(["firewalld.service"])["firewalld.service"]["ActiveState"] == "active":
        system.run("firewall-cmd", "--reload")
