"""Which images a host should hold, and which of them it lacks."""

from __future__ import annotations

from dataclasses import dataclass, field

from .. import _values as values
from .._agent.model import Facts
from .._errors import InputError
from .reading import Findings
from .sources import Source, for_arch, qualified
from .supplies import ImageArchive, Supplies


@dataclass
class Seeding:
    sandbox: str = ""
    #: The ids that will do for each name. Any will for an image from a registry.
    wanted: dict[str, list[str]] = field(default_factory=dict)
    imports: list[ImageArchive] = field(default_factory=list)
    pulls: list[str] = field(default_factory=list)

    def add(self, source: Source, facts: Facts, supplies: Supplies) -> list[str]:
        """Returns the names that the source gives."""
        if not (source.looks_like_a_file or source.checksum or source.name or supplies.exists(source.location)):
            name = qualified(source.location)
            if name is None:
                raise InputError(
                    source.option,
                    f"{values.quoted(source.location)} is neither a file nor an image reference. Correct it.",
                )
            self.wanted.setdefault(name, [])
            self.pulls += [] if name in facts.images or name in self.pulls else [name]
            return [name]
        archive = supplies.archive(source)
        for name, ids in archive.images.items():
            if facts.arch not in ids:
                raise InputError(
                    source.option,
                    f"{archive.source} holds {name} for {', '.join(ids)} only, and the host is {facts.arch}. "
                    "Put {arch} in the path, or save the image for every platform.",
                )
            if self.wanted.get(name) not in (None, [], ids[facts.arch]):
                raise InputError(source.option, f"{archive.source} and another archive both give {name}. Keep one.")
            self.wanted[name] = ids[facts.arch]
        if archive not in self.imports and any(
            facts.images.get(name) not in self.wanted[name] for name in archive.images
        ):
            self.imports.append(archive)
        return list(archive.images)

    @property
    def arriving(self) -> list[str]:
        return sorted({*self.pulls, *(name for archive in self.imports for name in archive.images)})


def plan(sandbox: list[Source], seeds: list[Source], facts: Facts, supplies: Supplies, findings: Findings) -> Seeding:
    seeding = Seeding()
    with findings.collected():
        fitting = for_arch(sandbox, facts.arch)
        if not fitting:
            raise InputError("kubelet_sandbox_image", f"lists no image for {facts.arch}. Add one.")
        seeding.sandbox = seeding.add(fitting[0].filled(facts.arch), facts, supplies)[0]
    for source in for_arch(seeds, facts.arch):
        with findings.collected():
            seeding.add(source.filled(facts.arch), facts, supplies)
    seeding.pulls = [name for name in seeding.pulls if not seeding.wanted[name]]
    return seeding
