"""Which servers go without a proxy, by the rules of Go's httpproxy package. Nothing here makes a connection."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.access import Access
from ansible_collections.muster.kube.plugins.module_utils._clients.credentials.sensitive import inline_secrets
from ansible_collections.muster.kube.plugins.module_utils._clients.proxies import proxy_for
from ansible_collections.muster.kube.plugins.module_utils._errors import InputError


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("", "localhost 127.0.0.1 127.8.9.1:6443 [::1] [::ffff:127.0.0.1]", "localhost.corp 10.0.0.1 [::2]"),
        ("10.0.0.0/8", "10.1.2.3:6443 [::ffff:10.0.0.1]", "11.0.0.1 10.corp [a00::1]"),
        ("10.9.9.9/8", "10.1.2.3", "11.9.9.9"),
        ("fd00::/8", "[fd12::1]:6443 [fd12::1%25eth0]", "[fe80::1] 10.0.0.1"),
        ("10.0.0.1", "10.0.0.1:6443", "10.0.0.10 110.0.0.1"),
        ("10.0.0.1:6443", "10.0.0.1:6443", "10.0.0.1"),
        ("fd00::1", "[fd00:0::1]:6443", "[fd00::2]"),
        ("[fd00::1]:443", "[fd00::1]", "[fd00::1]:6443"),
        ("corp", "corp api.corp a.b.corp:6443 API.CORP", "mycorp corp.com"),
        (".corp", "api.corp", "corp mycorp"),
        ("*.corp", "api.corp a.b.corp", "corp mycorp"),
        ("*.corp:6443", "api.corp:6443", "api.corp"),
        ("corp:443", "api.corp api.corp:443", "api.corp:6443"),
        (" A.Corp , ,b.corp,", "a.corp b.corp", "c.corp"),
        ("bücher.corp", "xn--bcher-kva.corp bücher.corp", "bucher.corp"),
        ("a.corp,*", "b.corp 10.0.0.1", ""),
        (".0.1,10.*,10.0.0.0/33,10.0.0.0/255.0.0.0,:443,*corp,https://api.corp", "", "10.0.0.1 api.corp"),
    ],
)
def test_what_no_proxy_exempts(no_proxy, direct, proxied):
    environment = {"HTTPS_PROXY": "proxy:3128", "NO_PROXY": no_proxy}
    hosts = [*direct.split(), *proxied.split()]
    assert [host for host in hosts if proxy_for(Access(f"https://{host}"), environment)] == proxied.split()


@pytest.mark.parametrize(
    ("scheme", "environment", "url"),
    [
        ("https", {"HTTPS_PROXY": "host:3128"}, "http://host:3128"),
        ("https", {"HTTPS_PROXY": "", "https_proxy": "HTTPS://[fd00::1]/"}, "https://[fd00::1]"),
        ("https", {"HTTP_PROXY": "a", "ALL_PROXY": "b"}, None),
        ("http", {"HTTP_PROXY": "a", "HTTPS_PROXY": "b"}, "http://a"),
        ("https", {"HTTPS_PROXY": "a", "no_proxy": "corp"}, None),
        ("https", {"HTTPS_PROXY": "a", "NO_PROXY": "other", "no_proxy": "corp"}, "http://a"),
        ("https", {"HTTPS_PROXY": "socks5://a", "NO_PROXY": "corp"}, None),
    ],
)
def test_which_variable_counts(scheme, environment, url):
    proxy = proxy_for(Access(f"{scheme}://api.corp"), environment)
    assert (proxy and proxy.url) == url


@pytest.mark.parametrize(
    "written",
    ["socks5h://jo:hunter2@a", "http://jo:hunter2/x@a", "http://jo:12#hunter2@a", "a:hunter2", "http://", "http://[a"],
)
def test_an_unusable_proxy_is_refused_by_its_variable_and_not_quoted(written):
    with pytest.raises(InputError, match=r"^https_proxy: ") as caught:
        proxy_for(Access("https://api.corp"), {"https_proxy": written})
    assert "hunter2" not in str(caught.value)


def test_passwords_in_a_kubeconfig_maps_addresses_and_arguments_are_secrets():
    cluster = {"server": "https://api.corp:6443", "proxy-url": "http://jo:p%40ss@proxy:3128"}
    args = ["get-token", "--oidc-client-secret=first", "--token-cache-dir=/tmp", "--password", "second"]
    document = {"clusters": [{"cluster": cluster}], "users": [{"user": {"exec": {"args": args}}}]}
    assert inline_secrets({"kubeconfig": document}) == ["first", "p%40ss", "p@ss", "second"]
