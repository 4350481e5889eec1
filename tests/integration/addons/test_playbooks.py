import pytest

from support.addons import PASSWORD, config_map, live, thing, write, write_chart
from support.ansible import Run, on_localhost


@pytest.mark.parametrize("helm", ["3.19"], indirect=True)
def test_a_playbook_finds_files_beside_the_inventory_and_shows_no_secret(api, cluster, helm, name, tmp_path):
    (tmp_path / "inventory").mkdir()
    (tmp_path / "inventory/hosts").write_text("localhost ansible_connection=local\n")
    secret = thing("v1", "Secret", name, stringData={"login": PASSWORD})
    write(tmp_path / "files/base/all.yml", config_map(name, colour="mauve"), secret)
    write_chart(tmp_path / "files/shop", f"{name}.example")
    manifest = {"name": name, "manifest": "files/base", "wait_timeout": 60}
    chart = {"name": f"{name}-2", "chart": "files/shop", "namespace": name}
    # Ansible quotes the lines around a task that fails, so secrets do not belong there.
    chart["values"] = "{{ vaulted }}"
    write(tmp_path / "inventory/group_vars/all.yml", {"vaulted": {"db": {"login": PASSWORD}, "unused": PASSWORD[::-1]}})
    # With `environment`, a task runs as a real module.
    real = {"environment": {"A": "b"}}
    play = on_localhost(
        {"muster.kube.addon": manifest},
        {"muster.kube.addon": manifest, **real},
        {"muster.kube.addon": chart, **real},
        {"muster.kube.addon": {**chart, "version": 1.10}},
        module_defaults={"group/muster.kube.kubernetes": {"kubeconfig": str(api.kubeconfig)}},
        vars={"ansible_python_interpreter": "{{ ansible_playbook_python }}"},
    )
    file = write(tmp_path / "elsewhere/play.yml", play)
    run = Run(file, "--diff", "-vvvv", inventory=tmp_path / "inventory").fails("version: YAML read this as a decimal")
    assert (run.changed, "failed=1" in run.output, "ok=3" in run.output) == (2, True, True), run.output
    assert "+  colour: mauve" in run.output
    assert PASSWORD not in run.output
    assert PASSWORD[::-1] not in run.output
    assert live(cluster, config_map("settings", name))
