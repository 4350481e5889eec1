"""We take kubectl's way to the API server.

Only our proxy ever hears of an address that is not loopback. What NO_PROXY exempts would be called directly, so those
cases are in tests/unit/core/test_proxies.py.
"""

import os

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients import kubernetes
from ansible_collections.muster.kube.plugins.module_utils._clients.proxies import proxy_for
from support.api_tier import free_ports
from support.company import WebProxy
from support.pki import Authority

FAR = "api.corp.invalid:6443"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(kubernetes, "FIRST_CONTACT_PATIENCE", 0)


@pytest.fixture
def behind(desk, monkeypatch):
    def arrange(server=FAR, **variables):
        desk.write(cluster={"server": f"https://{server}", "tls-server-name": "localhost"})
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        assert proxy_for(desk.connect().access, os.environ), "this would leave the machine"

    return arrange


@pytest.mark.parametrize(
    ("variable", "form", "login"),
    [
        ("HTTPS_PROXY", "http://{}", None),
        ("https_proxy", "http://{}/", None),
        ("HTTPS_PROXY", "{}", None),
        ("HTTPS_PROXY", "http://jo:p%40ss@{}", "jo:p@ss"),
        ("HTTPS_PROXY", "http://jo:p@ss@{}", "jo:p@ss"),
        ("HTTPS_PROXY", "CORP%5Cjo:p%C3%A4ss+%3A@{}", "CORP\\jo:päss+:"),
        ("HTTPS_PROXY", "http://jo@{}", "jo:"),
    ],
)
def test_a_proxy_is_written_as_go_reads_it(api, desk, behind, variable, form, login):
    with WebProxy(api, login=login) as proxy:
        behind(**{variable: form.format(proxy.address)})
        assert desk.both() == "alice"
        assert proxy.targets == [FAR, FAR]


@pytest.mark.parametrize(
    ("server", "no_proxy"),
    [
        (FAR, "orp.invalid,.api.corp.invalid,*.api.corp.invalid"),
        (FAR, "api.corp.invalid:443,api.*,10.0.0.0/8"),
        (FAR, "other.invalid api.corp.invalid"),
        ("192.0.2.10:6443", "192.0.2.1,192.0.2.128/25,192.0.2.10:443,192.0.2.*"),
        ("[2001:db8::1]:6443", "2001:db8:1::/48,[2001:db8::1]:443"),
    ],
)
def test_a_near_miss_in_no_proxy_exempts_nothing(api, desk, behind, server, no_proxy):
    with WebProxy(api) as proxy:
        behind(server, HTTPS_PROXY=proxy.address, NO_PROXY=no_proxy)
        assert desk.both() == "alice"
        assert proxy.targets == [server, server]


def test_the_variable_in_capitals_wins(api, desk, behind):
    with WebProxy(api) as upper, WebProxy(api) as lower:
        behind(HTTPS_PROXY=upper.address, https_proxy=lower.address, HTTP_PROXY=lower.address)
        assert desk.both() == "alice"
        assert (len(upper.targets), lower.targets) == (2, [])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_loopback_is_proxied_only_by_the_kubeconfigs_own_proxy(api, desk, monkeypatch, host):
    with WebProxy(api) as ambient, WebProxy(api, login="jo:p@ss") as own:
        monkeypatch.setenv("HTTPS_PROXY", ambient.address)
        desk.write(cluster={"server": f"https://{host}:{api.port}"})
        assert desk.both() == "alice"
        monkeypatch.setenv("NO_PROXY", "*")
        desk.write(cluster={"server": f"https://{host}:{api.port}", "proxy-url": f"http://jo:p%40ss@{own.address}"})
        assert desk.both() == "alice"
        assert (ambient.targets, len(own.targets)) == ([], 2)


def test_an_https_proxy_is_trusted_by_the_clusters_ca(api, desk):
    with WebProxy(api, authority=api.authority) as proxy:
        desk.write(cluster={"proxy-url": f"https://{proxy.address}"})
        assert desk.both() == "alice"
        assert len(proxy.targets) == 2
    with WebProxy(api, authority=Authority()) as stranger:
        desk.write(cluster={"proxy-url": f"https://{stranger.address}"})
        assert f"at the proxy https://{stranger.address}, its certificate is not trusted" in desk.both_refuse()


def test_a_proxy_that_fails_is_named_without_its_password(api, desk, behind):
    with WebProxy(api, login="jo:right") as proxy:
        behind(HTTPS_PROXY=f"http://jo:hunter2@{proxy.address}")
        message = desk.both_refuse()
    assert all(words in message for words in (f"the proxy http://{proxy.address}", "407", "HTTPS_PROXY"))
    assert "hunter2" not in message
    closed = f"127.0.0.1:{free_ports(1)[0]}"
    behind(HTTPS_PROXY=closed)
    assert f"at the proxy http://{closed}, Connection refused" in desk.both_refuse()


def test_a_socks_proxy_is_refused_by_name(desk):
    desk.write(cluster={"proxy-url": "socks5://127.0.0.1:1"})
    assert desk.refusal().startswith("kubeconfig: proxy-url of cluster 'prod' names a SOCKS proxy")
