"""A server on loopback that is slow, busy, or cuts its transfers."""

import http.server
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest

from ansible_collections.muster.kube.plugins.module_utils._errors import InputError
from ansible_collections.muster.kube.plugins.module_utils._host.sources import Source
from ansible_collections.muster.kube.plugins.plugin_utils._roles import downloads
from ansible_collections.muster.kube.plugins.plugin_utils._roles.cache import DownloadCache
from support import images

BODY = bytes(range(250)) * 4


class Upstream(http.server.BaseHTTPRequestHandler):
    """As GitHub does, it redirects to where the file is. Each request there meets the next of the server's `moods`."""

    def log_message(self, *_):
        pass

    def head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def do_GET(self):
        server = self.server
        if self.path == "/release":
            return self.head(302, {"Location": "/asset"})
        mood = server.moods.pop(0) if server.moods else "well"
        server.requests.append((time.monotonic(), self.headers.get("Range")))
        if isinstance(mood, tuple):
            return self.head(*mood)
        if mood == "hangs up":
            return None
        resumes = server.tag and self.headers.get("If-Range") == server.tag
        start = int(self.headers["Range"][6:-1]) if resumes else 0
        headers = {"Content-Length": len(BODY) - start, **({"ETag": server.tag} if server.tag else {})}
        part = {"Content-Range": f"bytes {start}-{len(BODY) - 1}/{len(BODY)}"} if resumes else {}
        self.head(206 if resumes else 200, {**headers, **part})
        for place in range(start, start + 100 if mood in ("cuts", "stalls") else len(BODY), 100):
            self.wfile.write(BODY[place : place + 100])
            time.sleep({"slow": 0.1, "stalls": 1.5}.get(mood, 0))
        return None


@pytest.fixture
def upstream(tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "PAUSES", (0.01,) * len(downloads.PAUSES))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Upstream) as server:
        server.moods, server.requests, server.tag = [], [], '"v1"'
        server.url = f"http://127.0.0.1:{server.server_port}/release"
        source = Source("containerd_archive", server.url, images.sha256(BODY))
        server.fetch = lambda: DownloadCache(tmp_path).download(source).read_bytes()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("tag", ['"v1"', None])
def test_a_download_outlasts_a_busy_server_and_cut_transfers(upstream, tag):
    upstream.tag, upstream.moods = tag, [(503, {}), (429, {}), "hangs up", "cuts", (502, {}), "cuts"]
    assert upstream.fetch() == BODY
    assert upstream.requests[-1][1] == (tag and "bytes=200-")


def test_a_download_goes_on_for_as_long_as_each_try_gets_further(upstream):
    upstream.moods = ["cuts"] * 10
    assert (upstream.fetch(), len(upstream.requests)) == (BODY, 10)


def test_a_slow_transfer_is_waited_for_and_a_stalled_one_is_resumed(upstream, monkeypatch):
    monkeypatch.setattr(downloads, "SILENCE", 0.7)
    upstream.moods = ["stalls", "slow"]
    assert upstream.fetch() == BODY
    assert upstream.requests[1][1] == "bytes=100-"


def test_retry_after_is_honoured(upstream):
    upstream.moods = [(429, {"Retry-After": 1})]
    assert upstream.fetch() == BODY
    assert upstream.requests[1][0] - upstream.requests[0][0] >= 1


@pytest.mark.parametrize(
    ("mood", "tries", "words"),
    [
        ((404, {}), 1, "(HTTP 404). Correct the URL"),
        ((503, {"Retry-After": "soon"}), 8, "(HTTP 503). Run again later"),
        ((429, {"Retry-After": 3000}), 1, "(HTTP 429, and the server asks for a pause of 50 min). Run again later"),
        ((503, {"Retry-After": formatdate(4e9, usegmt=True)}), 1, "(HTTP 503, and the server asks for a pause of"),
        ("cuts", 8, "(it was cut short). Run again later"),
    ],
)
def test_a_download_that_cannot_be_had_is_named_with_its_url(upstream, mood, tries, words):
    upstream.tag, upstream.moods = None, [mood] * tries
    with pytest.raises(InputError) as error:
        upstream.fetch()
    assert str(error.value).startswith(f"containerd_archive: cannot download {upstream.url} {words}")
    assert len(upstream.requests) == tries
    assert upstream.fetch() == BODY


def test_a_trickle_ends_at_the_outer_limit(upstream, monkeypatch):
    monkeypatch.setattr(downloads, "LONGEST_WAIT", 0.3)
    upstream.moods = ["slow"]
    with pytest.raises(InputError, match="it took over"):
        upstream.fetch()


def test_hosts_that_wait_for_a_failing_download_do_not_each_try_it_again(upstream):
    upstream.moods = [(503, {"Retry-After": 1}), (404, {})]
    with ThreadPoolExecutor() as forks:
        errors = {str(each.exception()) for each in [forks.submit(upstream.fetch) for _host in range(4)]}
    assert len(errors) == 1
    assert "HTTP 404" in errors.pop()
    assert len(upstream.requests) == 2
