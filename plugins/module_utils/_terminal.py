"""Makes text that others wrote, such as a job's log, safe to print."""

from __future__ import annotations

import re

_RESET = "\x1b[0m"
_CONTROLS = re.compile(
    r"(?P<colour>\x1b\[[0-9;:]{0,60}m)"
    r"|(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"  # moves the cursor, or clears the screen
    r"|(?:\x1b[\]PX^_]|[\x90\x98\x9d-\x9f])[^\x07\x1b\x9c\n]*(?:\x07|\x1b\\|\x9c)"  # sets the title or the clipboard
    r"|\x1b[ -/]*[0-~]"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
    r"|[\u202a-\u202e\u2066-\u2069]"  # reverses the direction of text
)


def uncoloured(text: str) -> str:
    return _CONTROLS.sub("", text)


def printable(text: str) -> str:
    """The text with no control codes but colours, tabs and newlines. A colour ends with its line."""
    # A progress bar redraws its line after a carriage return. Its steps must not run together.
    spaced = re.sub(r"\r+(?=[^\r\n])", " ", text)
    lines = _CONTROLS.sub(lambda found: found["colour"] or "", spaced).split("\n")
    return "\n".join(line + _RESET if "\x1b" in line and not line.endswith(_RESET) else line for line in lines)
