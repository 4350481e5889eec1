"""What a person reads: the plan, failures, the status and a Node's Events."""

import getpass
import re

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from support import SHUT_WINDOW
from support.adopted_site import AdoptedSite

BRIEF = {"ANSIBLE_STDOUT_CALLBACK": "muster.kube.brief", "PYTHONWARNINGS": "ignore"}
WEB = {"name": "web", "machines": "webs", "size": 2, "adopt": True}
TAINTED = WEB | {"taints": ["t:NoExecute"]}


@pytest.fixture
def user(api, nodes, tmp_path):
    nodes.add("w1", "w2", "d1")
    return AdoptedSite(tmp_path, api.kubeconfig)


def test_the_brief_callback_shows_the_plan_and_progress_and_little_when_there_is_nothing_to_do(user):
    user.run([WEB], env=BRIEF).succeeds()
    changed = TAINTED | {"labels": {"tier": "front"}}
    output = user.run([changed], playbook="muster.kube.site", env=BRIEF).succeeds().output
    assert re.search(r"label +web-01 \(node w1\), web-02 \(node w2\) +lacks the label tier=front", output)
    assert re.search(r"Wave 2 of 2, about \d+ s left: drain web-02 \(node w2\) in web", output)
    assert not re.search(r"^(TASK|PLAY|ok:|skipping)", output, re.MULTILINE)
    idle = user.run([changed], playbook="muster.kube.site", env=BRIEF).succeeds().output.splitlines()
    assert (len(idle) < 10, idle[-1].endswith("Nothing had to change.")) == (True, True), idle


def test_a_failure_is_shown_once_on_its_own_host_and_the_status_remembers_it(user, nodes, api):
    hooks = user.hooks("web", after_drain=[{"fail": {"msg": "the disk is on fire"}}])
    run = user.run([TAINTED | hooks | {"on_failure": "hold"}], env=BRIEF).fails("Failed after", "on web-01.")
    assert run.output.count("the disk is on fire") == 1
    assert "FAILED on web-01: Pool 'web' could not update web-01 (node w1)" in run.output
    user.run([WEB | {"sise": 2}], env=BRIEF).fails("FAILED on localhost: muster_pools[0]: has the unknown key 'sise'")

    nodes.report("w2", ready=False)
    api.cluster.patch(
        path("nodes", "w2", sub="status"),
        {"status": {"conditions": [{"type": "Ready", "status": "False", "message": "PLEG is not healthy"}]}},
    )
    status = user.run([], playbook="muster.kube.status", env=BRIEF).fails("node w1: held", "node w2: ").output
    assert re.search(r"web-01 \(node w1\) +held,cordoned .*held after a failure; .*lacks the taint t:NoExecute", status)
    assert re.search(r"web-02 \(node w2\) +not_ready .*PLEG is not healthy", status)
    assert re.search(rf"Z +failed +{getpass.getuser()}@\S+ +pools +.*drain 2 nodes in web", status)
    assert "the disk is on fire" in status
    events = api.cluster.list(
        path("events", namespace="default"), fields="involvedObject.name=w1,source=muster.kube"
    ).items
    assert [(each["type"], each["reason"]) for each in events][-2:] == [
        ("Normal", "Draining"),
        ("Warning", "StepFailed"),
    ]


def test_the_status_says_who_waits_for_a_window_until_that_is_over(user):
    shut = TAINTED | {"windows": [SHUT_WINDOW]}
    user.run([WEB]).succeeds()
    user.run([shut]).succeeds()
    assert user.run([shut]).succeeds().changed == 0
    status = user.run([], playbook="muster.kube.status").succeeds().output
    assert status.count("waits for a maintenance window (taint t:NoExecute)") == 2
    assert "The next window of pool 'web' opens on" in status
    user.run([shut], muster_ignore_windows=True).succeeds()
    assert "waits for" not in user.run([], playbook="muster.kube.status").succeeds().output


def test_later_plays_can_address_a_pools_members_and_those_that_have_just_joined(user):
    def groups(*pools):
        show = {
            "debug": {
                "msg": "<{{ groups | dict2items | selectattr('key', 'match', 'muster_') | items2dict | to_json }}>"
            }
        }
        plays = [
            {"import_playbook": "muster.kube.pools"},
            {"hosts": "localhost", "gather_facts": False, "tasks": [show]},
        ]
        return re.search("<(.*)>", user.run(list(pools), playbook=plays, env=BRIEF).succeeds().output)[1]

    assert groups(WEB | {"size": 1}) == '{"muster_pool_web": ["web-01"], "muster_joined": ["web-01"]}'
    assert groups(WEB) == '{"muster_pool_web": ["web-01", "web-02"], "muster_joined": ["web-02"]}'
    assert groups(WEB) == '{"muster_pool_web": ["web-01", "web-02"]}'
