"""The live test itself, run against the fake, so that it cannot rot between the rare runs on an account."""

from support.commands import example, shell


def test_the_live_test_is_deselected_unless_asked_for_and_passes_against_the_fake(fake):
    written = example("docs/kapsule.md", "MUSTER_LIVE_CLUSTER_ID=").replace("<uuid>", fake.cluster_id.split("/")[-1])
    unasked = written.replace("-m live", "-m 'full or not full' || true")
    assert "1 deselected" in shell(unasked, **fake.environment)
    assert fake.requests == []
    fake.on_request = lambda request: fake.settle()
    setup = example("docs/kapsule.md", "make toolchain")
    assert "1 passed" in shell(f"{setup}\n{written}", **fake.environment)
    assert fake.writes
    assert fake.names == []
