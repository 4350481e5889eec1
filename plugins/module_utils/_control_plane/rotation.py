"""The keys of a rotation, and the files that a control-plane host holds at each of its stages."""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from .. import _certificates as certificates
from .._agent import layout
from .._agent.control_plane import pki
from .planning.stages import CA, ENCRYPTION, SERVICE_ACCOUNTS, Stage, trusted

_SA_KEY, _SA_PUBLIC = f"{layout.PKI}/sa.key", f"{layout.PKI}/sa.pub"


def key_file(certificate: str) -> str:
    return f"{certificate.removesuffix('.crt')}.key"


@dataclass(frozen=True)
class Rotation:
    """As layout.ROTATION stores it. `old` and `new` have the text of each file that is replaced, by path."""

    #: The digest by which the hosts know their cluster: that of its first CA.
    identity: str
    number: int
    kinds: Sequence[str]
    old: Mapping[str, str] = field(repr=False)
    new: Mapping[str, str] = field(repr=False)
    stage: int = Stage.BEGUN
    format: int = 1

    @classmethod
    def begin(cls, shared: Mapping[str, str], identity: str, number: int, kinds: Sequence[str]) -> Rotation:
        old, new = dict(shared), dict[str, str]()
        for path in pki.AUTHORITIES if CA in kinds else ():
            old[path] = "".join(certificates.blocks(old[path]))
            new[path], new[key_file(path)] = certificates.successor(old[path], old[key_file(path)])
        if SERVICE_ACCOUNTS in kinds:
            new[_SA_KEY], new[_SA_PUBLIC] = certificates.key_pair_like(old[_SA_KEY])
        if ENCRYPTION in kinds:
            key = {
                "name": f"key{number + 1}-{os.urandom(4).hex()}",
                "secret": base64.b64encode(os.urandom(32)).decode(),
            }
            new[layout.ENCRYPTION] = _with_keys(old[layout.ENCRYPTION], [key])
        return cls(identity, number, kinds, {path: old[path] for path in new}, new)

    def files_at(self, stage: Stage, reached: int) -> dict[str, str]:
        """For a host that has `reached` an earlier stage. An empty text stands for no file."""
        old, new = self.old, self.new
        texts = {layout.ROTATION: json.dumps(asdict(replace(self, stage=reached)))}
        texts.update(new if stage >= Stage.SIGN else old)
        for path in set(new) & {*pki.AUTHORITIES, _SA_PUBLIC}:
            texts[path] = trusted(old[path], new[path], stage)
        if layout.CA in new:
            texts[layout.SIGNING_CA] = certificates.blocks(texts[layout.CA])[0] if stage < Stage.DROP else ""
            serves_as_before = stage == Stage.SIGN
            texts[layout.SERVING_CA] = old[layout.CA] if serves_as_before else ""
            texts[pki.SERVING_KEY] = old[key_file(layout.CA)] if serves_as_before else ""
        if layout.ENCRYPTION in new:
            before, after = (_keys_of(each[layout.ENCRYPTION]) for each in (old, new))
            keys = before + after if stage < Stage.SIGN else after + before if stage < Stage.DROP else after
            texts.update({layout.ENCRYPTION: _with_keys(new[layout.ENCRYPTION], keys), layout.DECRYPTION: ""})
        return texts


def _secretbox(config: Any) -> Any:
    return config["resources"][0]["providers"][0]["secretbox"]


def _keys_of(text: str) -> list[dict[str, str]]:
    return list(_secretbox(json.loads(text))["keys"])


def _with_keys(text: str, keys: list[dict[str, str]]) -> str:
    config = json.loads(text)
    _secretbox(config)["keys"] = keys
    return json.dumps(config, indent=2)
