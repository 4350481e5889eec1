"""The commands that the manual shows. Tests take them from the page, and run them in a shell as written."""

import re
import subprocess

from support import ROOT
from support.ansible import environment

_PROGRAMS = r"make|ansible-\w+|pip|pytest|molecule|journalctl|(?:\.lab/)?kubectl"
# Without operands these only name a tool, as in "`kubectl apply`, then `kubectl wait`".
_NAMES = r"(?:kubectl|ansible-test) \w+"


def commands(page):
    """Each line of the page's shell blocks, and each command in its text."""
    text = (ROOT / page).read_text()
    lines = [line for block in re.findall(r"^```sh\n(.*?)^```", text, re.M | re.S) for line in block.splitlines()]
    inline = [found for found in re.findall(rf"`((?:{_PROGRAMS}) [^`\n]+)`", text) if not re.fullmatch(_NAMES, found)]
    return list(dict.fromkeys([*(re.sub(r" +# .*", "", line) for line in lines), *inline]))


def example(page, start):
    """The page's one command that starts so. test_commands.py looks for these calls, so give plain strings."""
    alike = [command for command in commands(page) if command.startswith(start)]
    (found,) = [start] if start in alike else alike
    return found


def shell(script, *, cwd=ROOT, timeout=900, **env):
    """What the script prints. It must succeed."""
    done = subprocess.run(
        ["sh", "-ec", script],
        cwd=cwd,
        env=environment(MAKEFLAGS="", **env),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
