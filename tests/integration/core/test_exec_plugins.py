"""Credential plugins are called as the real kubectl calls them."""

import json
import os
import signal

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.credentials import plugin_process
from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import CredentialsRefused
from ansible_collections.muster.kube.plugins.modules import job, node_pool
from support.ansible import Run, call, on_localhost
from support.company import WebProxy
from support.kubeconfigs import EXEC_V1, EXEC_V1BETA1, answers, certificate_fields, credential, identity

FIRST, SECOND = (f"system:serviceaccount:default:{name}" for name in ("first", "second"))
PAST, FUTURE = "2020-01-01T00:00:00Z", "2099-01-01T00:00:00.5+02:00"


@pytest.fixture
def plugin(desk, tokens):
    """Installs a plugin that notes each call, runs `script`, and prints the file ~/answer."""
    (desk.home / "answer").write_text(credential(token=tokens["first"]))

    def install(script="", **fields):
        desk.script("bin/login", f"echo >> ~/calls\n{script}\ncat ~/answer")
        return {"exec": {"apiVersion": EXEC_V1BETA1, "command": "./bin/login", **fields}}

    return install


def calls(desk):
    return len((desk.home / "calls").read_text()) if (desk.home / "calls").exists() else 0


@pytest.mark.parametrize("version", [EXEC_V1, EXEC_V1BETA1])
@pytest.mark.parametrize("shape", ["no cluster info", "plain", "everything", "insecure"])
def test_a_plugin_is_told_what_kubectl_tells_it(api, desk, plugin, tokens, version, shape):
    (desk.home / "answer").write_text(credential(version, token=tokens["first"]))
    user = plugin(
        'printf "%s\\n" "$KUBERNETES_EXEC_INFO" "$PWD [$1] [$2] [$A] [$B] $(cat)" >> ~/told',
        apiVersion=version,
        interactiveMode="IfAvailable",
        provideClusterInfo=shape != "no cluster info",
        args=["two words", "$HOME"],
        env=[{"name": "A", "value": "1"}, {"name": "B"}],
    )
    with WebProxy(api) as proxy:
        everything = {
            "server": f"{api.url}/",
            "certificate-authority-data": None,
            "certificate-authority": str(api.directory / "pki/ca.crt"),
            "tls-server-name": "localhost",
            "proxy-url": f"http://{proxy.address}",
            "disable-compression": True,
            "extensions": [
                {"name": "other", "extension": {"private": 1}},
                {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a", "more": [1, True]}},
            ],
        }
        insecure = {"certificate-authority-data": None, "insecure-skip-tls-verify": True}
        desk.write(user, {"everything": everything, "insecure": insecure}.get(shape))
        assert desk.both() == FIRST
    our_info, our_call, its_info, its_call = filter(None, (desk.home / "told").read_text().splitlines())
    assert (json.loads(our_info), our_call) == (json.loads(its_info), its_call)
    assert ("cluster" in json.loads(our_info)["spec"]) == (shape != "no cluster info")


def test_a_bare_command_is_found_on_our_path_and_not_the_plugins(desk, plugin, monkeypatch):
    monkeypatch.setenv("PATH", f"{desk.home}/bin{os.pathsep}{os.environ['PATH']}")
    desk.write(plugin(command="login", env=[{"name": "PATH", "value": os.defpath}]))
    assert desk.both() == FIRST


def test_a_plugin_may_answer_in_yaml_or_with_a_certificate_beside_its_token(api, desk, plugin, tokens):
    desk.write(plugin())
    (desk.home / "answer").write_text(
        f"apiVersion: {EXEC_V1BETA1}\nkind: ExecCredential\n"
        f"status:\n  token: {tokens['second']}\n  expirationTimestamp: {FUTURE}\n"
    )
    assert desk.both() == SECOND
    cert, key = api.authority.issue("carol")
    (desk.home / "answer").write_text(credential(token=tokens["first"], clientCertificateData=cert, clientKeyData=key))
    assert desk.both() == "carol"


def test_a_plugin_is_not_run_when_other_credentials_are_at_hand(api, desk, plugin, tokens):
    desk.write({**plugin(), "token": tokens["second"]})
    assert desk.both() == SECOND
    desk.write({**plugin(), **certificate_fields(*api.authority.issue("dave"))})
    assert desk.both() == "dave"
    desk.write(plugin())
    assert identity(desk.connect(api_key=tokens["second"]))["username"] == SECOND
    assert desk.connect().access.server == api.url
    assert calls(desk) == 0


@pytest.mark.parametrize(("expiry", "then"), [(PAST, "carol"), (FUTURE, FIRST), (None, FIRST)])
def test_a_plugin_is_run_again_once_its_credential_has_expired(api, desk, plugin, tokens, expiry, then):
    desk.write(plugin())
    (desk.home / "answer").write_text(credential(token=tokens["first"], expirationTimestamp=expiry))
    cluster = desk.connect()
    assert identity(cluster)["username"] == FIRST
    cert, key = api.authority.issue("carol")
    (desk.home / "answer").write_text(credential(clientCertificateData=cert, clientKeyData=key))
    assert identity(cluster)["username"] == then


def test_a_refused_credential_is_fetched_again_even_if_the_kubeconfig_has_gone(desk, plugin):
    desk.write(plugin(f"[ -e ~/once ] || {{ touch ~/once; echo '{credential(token='stale')}'; exit; }}"))
    cluster = desk.connect()
    desk.file.unlink()
    assert (identity(cluster)["username"], calls(desk)) == (FIRST, 2)


def test_a_login_that_ends_during_a_task_says_so(desk, plugin, tokens):
    desk.write(plugin())
    (desk.home / "answer").write_text(credential(token=tokens["first"], expirationTimestamp=PAST))
    cluster = desk.connect()
    identity(cluster)
    plugin("echo your session has ended >&2; exit 1")
    with pytest.raises(CredentialsRefused, match=r"credentials expired.*your session has ended"):
        identity(cluster)


@pytest.mark.parametrize(
    ("script", "fields", "words"),
    [
        (
            "",
            {"command": "no-such-login", "installHint": "Ask IT:\n\x1b[2Jbrew install it"},
            "not found. Ask IT:\nbrew",
        ),
        ("", {"command": "./config"}, "cannot be started: Permission denied"),
        ("", {"command": ""}, "exec.command of user 'me' is missing"),
        ("", {"args": "one"}, "exec.args of user 'me' must be a list"),
        ("", {"interactiveMode": "Always"}, "exec.interactiveMode of user 'me' is Always"),
        ("echo hunter2; exit", {}, "printed no credential"),
        (f"echo '{credential(clientKeyData='hunter2')}'; exit", {}, "printed no credential"),
        (f"echo '{credential(token='hunter2', expirationTimestamp='soon')}'; exit", {}, "expirationTimestamp"),
        (f"echo '{credential(clientCertificateData='a', clientKeyData='hunter2')}'; exit", {}, "printed holds no"),
        ('echo "bad $1" >&2; exit 2', {"args": ["--client-secret=hunter2"]}, "exited with 2: bad --client-secret=***"),
        ('echo "bad $MY_TOKEN" >&2; exit 2', {"env": [{"name": "MY_TOKEN", "value": "hunter2"}]}, "bad ***"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_plugin_that_fails_kubectl_fails_us_in_plain_words(desk, plugin, script, fields, words):
    desk.write(plugin(script, **fields))
    message = desk.both_refuse()
    assert words in message
    assert "hunter2" not in message


@pytest.mark.parametrize(("module", "options"), [(job, {"image": "busybox:1"}), (node_pool, {"machines": ["m1"]})])
def test_a_module_fails_with_the_plugins_words_after_one_try(desk, plugin, module, options):
    desk.write(plugin("echo please log in >&2; exit 3"))
    result = call(module.MODULE, name="work", kubeconfig=str(desk.file), **options)
    assert "exited with 3: please log in" in result["msg"]
    assert (result["changed"], calls(desk)) == (False, 1)


def test_a_plugin_that_hangs_is_ended_and_quoted(desk, plugin, monkeypatch):
    monkeypatch.setattr(plugin_process, "TIMEOUT", 2)
    monkeypatch.setattr(plugin_process, "LOGIN_TIMEOUT", 2)
    desk.write(plugin("echo $$ > ~/pid; printf 'Password: ' >&2; exec sleep 600"))
    assert "gave no answer in 2 s: Password:" in desk.refusal()
    with pytest.raises(ProcessLookupError):
        os.kill(int((desk.home / "pid").read_text()), 0)


def test_a_browser_that_a_plugin_leaves_open_is_not_waited_for(desk, plugin):
    desk.write(plugin("sleep 600 & echo $! > ~/pid"))
    try:
        assert identity(desk.connect())["username"] == FIRST
    finally:
        os.kill(int((desk.home / "pid").read_text()), signal.SIGKILL)


def test_tasks_that_start_together_log_in_once(desk, plugin):
    desk.write(plugin("[ -e ~/cached ] || { echo login >> ~/logins; sleep 0.5; touch ~/cached; }"))
    assert answers(*(desk.start_task() for _ in range(4))) == [FIRST] * 4
    assert (desk.home / "logins").read_text() == "login\n"


def test_a_login_prompt_reaches_the_user_while_the_plugin_waits(api, desk, plugin):
    cert, key = api.authority.issue("root", "system:masters")
    (desk.home / "answer").write_text(credential(clientCertificateData=cert, clientKeyData=key))
    script = "[ -e ~/done ] || printf 'Enter the code WXYZ, not %s: ' $2 >&2; until [ -e ~/done ]; do sleep 0.1; done"
    desk.write(plugin(script, args=["--password", "hunter2"]))
    task = {"muster.kube.node_pool_info": {"kubeconfig": str(desk.file)}}
    # With `environment`, the second task runs as a real module.
    run = Run(on_localhost(task, {**task, "environment": {"A": "1"}}))
    try:
        run.wait_for("Enter the code WXYZ")
        assert run.rc is None
    finally:
        (desk.home / "done").touch()
    assert "hunter2" not in run.succeeds().output
    assert calls(desk) == 2
