import re

from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.kube.plugins.module_utils._job import names
from ansible_collections.muster.kube.plugins.module_utils._job.manifests import manifest
from ansible_collections.muster.kube.plugins.module_utils._job.options.sets import SetSpec

DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
# Anything at all, and texts that differ only far in, or only in what a name cannot hold.
TEXTS = st.one_of(st.text(min_size=1), st.text("aA-_. é", min_size=1, max_size=3).map(lambda end: "x" * 80 + end))
IDENTITIES = st.tuples(TEXTS, st.none() | TEXTS, st.none() | TEXTS)


@given(st.sets(IDENTITIES, min_size=2, max_size=20))
def test_names_are_valid_and_distinct(identities):
    made = {names.job_name(*identity) for identity in identities}
    assert len(made) == len(identities)
    for name in made:
        assert re.fullmatch(DNS_LABEL, name)
        assert len(f"{name}-999-abcde") <= 63


@given(st.sets(TEXTS, min_size=1, max_size=20))
def test_labels_are_valid_and_distinct_even_from_another_texts_label(texts):
    texts |= {names.label(text) for text in texts}
    made = {names.label(text) for text in texts}
    assert len(made) == len(texts)
    assert all(re.fullmatch(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?", label) for label in made)


def test_moving_text_between_the_name_and_the_run_gives_another_job():
    assert len({names.job_name(*it) for it in (("a-b", "c"), ("a", "b-c"), ("a", None, "b-c"), ("a-b-c",))}) == 4


def test_names_stay_readable():
    assert names.job_name("Déploy the Shop!", "7").startswith("deploy-the-shop-")
    assert names.label("Build_1.2") == "Build_1.2"


def test_what_identifies_a_stored_job_never_changes():
    (spec,) = SetSpec.of_one({"name": "migrate", "image": "shop:42", "command": "migrate", "env": {"A": 1}}).jobs
    assert (spec.id, manifest.fingerprint(spec, manifest.Setting())) == ("migrate-svikyxwjyc56v", "5hpq76b6nxepa")
