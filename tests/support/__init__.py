"""What the tests share. pytest puts tests/ on the path, so this imports as `support`."""

import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COLLECTIONS = ROOT / ".dev" / "collections"
#: A maintenance window that opens in two days, so no test runs inside it.
SHUT_WINDOW = time.strftime("%a 01:00-02:00 UTC", time.gmtime(time.time() + 2 * 86400))


def until(condition, what, timeout=90):
    """Polls until the condition gives something true, and returns that."""
    end = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < end, f"gave up after {timeout} s waiting until {what}"
        time.sleep(0.25)
    return value
