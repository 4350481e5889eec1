"""What YAML has misread is refused, with the place at which to quote it."""

import pytest
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.vault import VaultLib, VaultSecret

from ansible_collections.muster.kube.plugins.module_utils._errors import InputError
from ansible_collections.muster.kube.plugins.plugin_utils._as_typed import check_as_typed
from support.ansible import Run

MISREAD = ["0755", "022", "007", "12:30", "NO", "yes", "True", "1.30", "1.0e+3", "0x10", "1_000", "+1"]
MISREAD += ["2026-01-02T03:04:05Z"]
KEPT = ["8080", "-1", "0", "true", "false", "1e3", "2026-01-02", "'0755'", '"NO"']
PLACES = {
    "env: {A: b, B: %s, C: d}": "env.B",
    "command: [chmod, %s, f]": "command[1]",
    "jobs:\n  - args:\n      - [a]\n      - %s\n    name: a": "jobs[0].args[1]",
    "kubelet_labels:\n  'example.com/a': %s # note": "kubelet_labels.example.com/a",
    "taints: [{key: a, value: %s}]": "taints[0].value",
    "matrix: [{mode: %s}]": "matrix[0].mode",
    "apiServer: {extraArgs: {v: %s}}": "apiServer.extraArgs.v",
    "values: {image: {tag: %s}}": "values.image.tag",
    "objects: [{kind: ConfigMap, data: {a: %s}}]": "objects[0].data.a",
    "run_id: %s": "run_id",
}


@pytest.fixture
def check(tmp_path):
    def run(text, secrets=()):
        loader = DataLoader()
        loader._vault = VaultLib(list(secrets))
        (tmp_path / "all.yml").write_bytes(text if isinstance(text, bytes) else text.encode())
        check_as_typed(loader.load_from_file(str(tmp_path / "all.yml")), "", loader)

    return run


@pytest.mark.parametrize("place", PLACES)
def test_text_is_what_was_typed_or_is_refused(check, place):
    for typed in KEPT:
        check(place % typed)
    for typed in MISREAD:
        with pytest.raises(InputError, match=r"quote it, at .*all\.yml:\d") as caught:
            check(place % typed)
        assert caught.value.option == PLACES[place]


def test_where_a_number_or_a_switch_is_wanted_any_clear_spelling_works(check):
    check("{rerun: yes, size: 03, maxPods: 1_000, cpu: 0.50, volumes: [{name: a, secret: {defaultMode: 0400}}]}")
    check("{drain: {delete_emptydir_data: yes}, hostPID: no, readOnly: yes, serviceAccount: {create: True}}")
    check("env: [{name: A, valueFrom: {secretKeyRef: {name: a, optional: yes}}}]")


@pytest.mark.parametrize("text", ["size: 010", "timeout: 12:30", "env: {NO: a}", "env: {010: a}"])
def test_a_number_that_is_not_the_one_typed_and_a_misread_key_are_refused(check, text):
    with pytest.raises(InputError, match="quote it"):
        check(text)


def test_a_vaulted_file_is_read_and_its_value_is_not_shown(check):
    secrets = [("default", VaultSecret(b"open"))]
    with pytest.raises(InputError, match="quote it") as caught:
        check(VaultLib(secrets).encrypt("password: 01234567"), secrets)
    assert "1234567" not in caught.value.problem


def test_it_is_seen_through_ansibles_templating_in_tasks_and_playbook_variables(tmp_path):
    (tmp_path / "play.yml").write_text("""
- hosts: localhost
  gather_facts: false
  ignore_errors: true
  vars:
    mask: 022
    shared: {COUNTRY: NO}
    muster_jobs: [{name: a, image: b, command: [test, "{{ 1 }}", off]}]
  tasks:
    - muster.kube.job: {name: a, image: b, command: [chmod, 0755, f]}
    - muster.kube.job: {name: a, image: b, env: {UMASK: "{{ mask }}"}}
    - muster.kube.job: {name: a, image: b, env: "{{ shared | combine({'A': 'b'}) }}"}
    - muster.kube.job: {name: no, image: b}
    - muster.kube.node_pool: {name: a, labels: {at: 12:30}}
    - muster.kube.addon: {name: a, chart: b, version: 1.5}
    - muster.kube.internal_job_declared:
""")
    output = Run(tmp_path / "play.yml").succeeds().output
    options = ["command[1]", "env.UMASK", "env.COUNTRY", "name", "labels.at", "version", "muster_jobs[0].command[2]"]
    assert [option for option in options if f'"msg": "{option}: YAML read this as' not in output] == [], output
