"""The JSON that a job hands back."""

from __future__ import annotations

import json
from typing import Any

from ..._secrets import MASK

#: As much as a kubelet keeps of a termination message.
LONGEST = 4096
#: Ansible walks a result by recursion, with several calls for each level.
DEEPEST = 64


def parse(message: str) -> Any:
    """None if the job wrote something other than JSON, or nested it too deep."""

    def refuse(constant: str) -> None:
        raise ValueError(constant)

    try:
        outputs = json.loads(message, parse_constant=refuse) if message.strip() else {}
        # A lone surrogate is valid in JSON, and cannot be printed. 1e999 is too, and cannot be written back.
        json.dumps(outputs, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError):
        return None
    return None if too_deep(outputs) else outputs


def too_deep(outputs: Any) -> bool:
    level = [outputs]
    for _ in range(DEEPEST):
        level = [
            inner
            for item in level
            if isinstance(item, (dict, list))
            for inner in (item.values() if isinstance(item, dict) else item)
        ]
        if not level:
            return False
    return any(isinstance(item, (dict, list)) for item in level)


def is_masked(outputs: Any) -> bool:
    return MASK in json.dumps(outputs)
