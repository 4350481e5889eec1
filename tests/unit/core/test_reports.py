"""Whatever users have typed stays text in a report."""

import re
import subprocess

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from ansible_collections.muster.kube.plugins.module_utils import _reports as reports

PIECES = ["`", "```", "|", "\\", "\n", "\r", '"', "<b>", "[a](b)", "@all", "# ", "*", "~~~", "}", "é", " ", "x"]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map(lambda pieces: "x" + "".join(pieces))


def markdown(text):
    step = {"scope": text, "action": text, "hosts": [text], "reason": text, "restarts": [text], "drains": True}
    told = {"plan": [step], "errors": [text], "undeclared": [text], "diffs": [{"of": text, "diff": text}]}
    return reports.as_markdown(reports.of_a_run([{"step": "", "check": True, "changed": True, **told}]))


def structure(text):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown(text))
    return [(token.type, [child.type for child in token.children or ()]) for token in tokens]


@given(TEXTS)
def test_no_text_changes_the_structure_of_the_markdown(text):
    assert structure(text) == structure("x")


def test_no_name_adds_a_sample_to_the_metrics_or_makes_promtool_refuse_them():
    names = [first + second for first in PIECES for second in PIECES] + ['a"} 1\nmuster_healthy 1\n#']
    parts = [reports.Part("job", name, "failed", figures=dict.fromkeys(reports.METRICS, 1)) for name in set(names)]
    metrics = reports.as_metrics(reports.of_the_status(parts, 0))
    subprocess.run(["promtool", "check", "metrics"], input=metrics.encode(), check=True)
    assert len(re.findall("^muster_job_failed", metrics, re.M)) == len(parts)
    assert len(re.findall("^muster_healthy", metrics, re.M)) == 1


def test_hosts_whose_edit_is_the_same_share_one_diff():
    def diff(address, flag):
        return {"after_header": "manifest", "before": f"{address}\nv=1\n", "after": f"{address}\nv={flag}\n"}

    shown = reports.shown_once({"a": [diff(1, 2)], "b": [diff(2, 2)], "c": [diff(3, 4)]})
    assert [each["after_header"] for each in shown] == ["manifest on a, b", "manifest on c"]
