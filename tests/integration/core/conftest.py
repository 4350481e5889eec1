import os

import pytest

from support.company import company_tier
from support.kubeconfigs import Desk, account_token


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    proxies = [name for name in os.environ if name.lower().endswith("_proxy")]
    for name in ("KUBECONFIG", "KUBERNETES_SERVICE_HOST", "POD_NAMESPACE", "XDG_CACHE_HOME", *proxies):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def desk(api, tmp_path):
    return Desk(api, tmp_path)


@pytest.fixture(scope="session")
def tokens(api):
    """Of two service accounts."""
    return {name: account_token(api, name) for name in ("first", "second")}


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    with company_tier(tmp_path_factory.mktemp("company")) as tier:
        yield tier
