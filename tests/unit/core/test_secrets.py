"""The one set of masking rules."""

import json

import pytest

from ansible_collections.muster.kube.plugins.module_utils._addon.sensitive import secret_values, secrets_in_objects
from ansible_collections.muster.kube.plugins.module_utils._job.options import sensitive
from ansible_collections.muster.kube.plugins.module_utils._module import Module
from ansible_collections.muster.kube.plugins.module_utils._secrets import Secrets, is_credential, secrets_in
from support.ansible import call

HIDDEN = "hunter-2"
TEXTS = [
    "postgres://shop:{}@db/shop",
    "serve --db-password={} --port=80",
    "serve --api-token {} --port 80",
    "export PGPASSWORD='{}'; psql",
    "[db]\nhost = db\npassword = {}\n",
    "db:\n  clientSecret: '{}'\n",
    "port 6379\nrequirepass {}\n",
    'x = {{"user": "shop", "secretKeyBase": "{}"}}',
    "<db><password>{}</password></db>",
    "env:\n- name: DB_PASSWORD\n  value: {}\n",
]


@pytest.mark.parametrize(
    "holder",
    [
        {"env": [{"name": "DB_PASSWORD", "value": HIDDEN}]},
        {"env": {"STRIPE_KEY": HIDDEN}},
        {"args": ["--db-password", HIDDEN, "--port", "8080"]},
        {"auth": {"users": [HIDDEN], "existingSecret": "plain"}},
        *({"text": text.format(HIDDEN)} for text in TEXTS),
    ],
)
def test_jobs_charts_and_manifests_find_the_same_secret(holder):
    body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, **holder}
    assert sensitive.secrets_in(holder) == secret_values(holder) == secrets_in_objects([body]) == [HIDDEN]


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize(("old", "new"), [("pw", "wp"), (HIDDEN, HIDDEN[::-1])])
def test_any_modules_diff_hides_the_old_and_the_new_value_and_says_that_one_changes(text, old, new):
    module = Module({}, lambda *_: {"diff": [{"before": text.format(old), "after": text.format(new)}]})
    masked = text.format("********")
    assert call(module)["diff"] == [{"before": masked, "after": f"{masked}# A masked value changes.\n"}]


def test_what_only_names_or_locates_a_secret_is_none():
    pod = {
        "automountServiceAccountToken": False,
        "imagePullSecrets": [{"name": "registry"}],
        "tolerations": [{"key": "dedicated"}],
        "topologyKey": "kubernetes.io/hostname",
        "cache": {"key": "pip-cache"},
        "env": [{"name": "DB_PASSWORD", "valueFrom": {"secretKeyRef": {"name": "shop", "key": "login"}}}],
        "args": ["--password=$(DB_PASSWORD)", "--token", "--verbose", "--client-key=/etc/tls/key.pem"],
        "volumes": [
            {"secret": {"secretName": "shop", "items": [{"key": "login", "path": "login"}]}},
            {"projected": {"sources": [{"serviceAccountToken": {"path": "token", "expirationSeconds": 3600}}]}},
        ],
    }
    assert secrets_in(pod) == []
    names = ["TOKEN_FILE", "PWD", "MAX_TOKENS", "TOKENIZERS_PARALLELISM", "authorization-mode", "proxy_pass", "author"]
    assert list(filter(is_credential, names)) == []


def test_a_private_key_is_found_under_any_name():
    pem = "-----BEGIN EC PRIVATE KEY-----\nMHcCAQEE\nAwEHoUQD\n-----END EC PRIVATE KEY-----\n"
    assert "MHcC" not in json.dumps(Secrets(*secrets_in({"tls.pem": pem})).scrub(pem.splitlines()))


def test_the_name_of_a_job_hides_nothing_in_its_diff():
    diff = {"before": {"renew-token": {"image": "tools:1", "command": ["renew", "--password", HIDDEN]}}, "after": {}}
    shown = Secrets().scrub_diff(diff)["before"]["renew-token"]
    assert shown == {"image": "tools:1", "command": ["renew", "--password", "********"]}
