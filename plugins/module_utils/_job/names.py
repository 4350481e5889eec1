"""What jobs are called in the cluster, and the labels and annotations that they carry.

All of this is stored: a change here makes the collection forget which jobs have succeeded.
"""

from __future__ import annotations

import base64
import hashlib
import json
import re
import unicodedata

from .._labels import PREFIX

FORMAT = "1"
CREATOR = "muster.kube"

CREATOR_LABEL = f"{PREFIX}creator"
ID_LABEL = f"{PREFIX}id"
NAME_LABEL = f"{PREFIX}job"
RUN_LABEL = f"{PREFIX}run"
SET_LABEL = f"{PREFIX}set"
CACHE_LABEL = f"{PREFIX}cache"
#: On a job that is cut off: its `network`, by which a NetworkPolicy selects its pods.
NETWORK_LABEL = f"{PREFIX}network"
#: On the Jobs that a CronJob starts.
SCHEDULED_LABEL = f"{PREFIX}scheduled"
OURS = f"{CREATOR_LABEL}={CREATOR}"

FORMAT_NOTE = f"{PREFIX}format"
NAME_NOTE = f"{PREFIX}name"
RUN_NOTE = f"{PREFIX}run-id"
SET_NOTE = f"{PREFIX}set-name"
FINGERPRINT_NOTE = f"{PREFIX}fingerprint"
CONTAINER_NOTE = f"{PREFIX}container"
AWAITS_OBJECTS_NOTE = f"{PREFIX}awaits-objects"
RESULT_NOTE = f"{PREFIX}result"
#: The pod's ordinary containers before any webhook has seen it, and the Secrets among the job's objects.
OWN_CONTAINERS_NOTE = f"{PREFIX}containers"
OWN_SECRETS_NOTE = f"{PREFIX}secrets"
#: How the command ended, on a Job whose conditions cannot say.
VERDICT_NOTE = f"{PREFIX}verdict"
#: The run that is running a command outside the cluster.
CLAIM_NOTE = f"{PREFIX}claim"
#: On a CronJob: a digest of its spec as it was last declared.
DECLARED_NOTE = f"{PREFIX}declared"
#: Where the result is with nothing masked: in the "record" itself, or in a "secret". See records.py.
UNMASKED_NOTE = f"{PREFIX}unmasked-in"

_DIGEST_LENGTH = 13
# With the digest this makes 52, which leaves an Indexed Job room for "-<index>-<suffix>" in its pods' names.
_SLUG_LENGTH = 38


def digest(value: object) -> str:
    """65 bits of a JSON value's hash, in lower-case letters and digits."""
    hashed = hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).digest()
    return base64.b32encode(hashed).decode().lower()[:_DIGEST_LENGTH]


def _slug(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    return re.sub(r"[^a-z0-9]+", "-", letters).strip("-")[:_SLUG_LENGTH].rstrip("-") or "job"


def job_name(name: str, run_id: str | None = None, set_name: str | None = None) -> str:
    return f"{_slug(name)}-{digest([name, run_id, set_name])}"


def label(text: str) -> str:
    """The text itself where a label can hold it, so that `kubectl get -l` takes what the user wrote."""
    valid = re.fullmatch(r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?", text)
    could_collide = re.search(rf"-[a-z2-7]{{{_DIGEST_LENGTH}}}$", text)
    return text if valid and not could_collide else f"{_slug(text)}-{digest(text)}"
