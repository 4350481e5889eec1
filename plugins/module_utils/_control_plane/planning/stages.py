"""The stages of a rotation. Hosts whose stages differ by one work together, so they can go one at a time, and back."""

from __future__ import annotations

from enum import IntEnum

CA, SERVICE_ACCOUNTS, ENCRYPTION = KINDS = ("ca", "service_accounts", "encryption")
UNFINISHED = "A rotation is unfinished, so the old keys may still be accepted."


class Stage(IntEnum):
    BEGUN = 0
    #: The new keys are accepted beside the old.
    TRUST = 1
    #: They sign and encrypt, and the servers' own clients have new certificates.
    SIGN = 2
    #: The API servers and the kubelets serve with new certificates.
    SERVE = 3
    #: The old keys are no longer accepted.
    DROP = 4
    ENDED = 5


def trusted(old: str, new: str, stage: int) -> str:
    """What a CA's file holds. kubeadm signs with the first."""
    return old if stage < Stage.TRUST else old + new if stage < Stage.SIGN else new + old if stage < Stage.DROP else new
