import codecs
import os

import pytest

from ansible_collections.muster.kube.plugins.module_utils._addon.manifest import documents, repeats, sources
from ansible_collections.muster.kube.plugins.module_utils._addon.spec import AddonSpec, Chart, Manifest
from ansible_collections.muster.kube.plugins.module_utils._errors import InputError

ONE = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: one}\n"
FLOW = "{apiVersion: v1, kind: ConfigMap, metadata: {name: one}}"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


def parse(content):
    return documents.parse(content.encode() if isinstance(content, str) else content, "manifest", "a.yml")


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + ONE.replace("\n", "\r\n").encode(),
        ONE.encode("utf-16"),
        f"---\n# nothing\n---\n{ONE}---\n\n...\n",
        f"apiVersion: v1\nkind: List\nitems: [{{kind: ConfigMapList, items: [{FLOW}]}}]\n---\nkind: List\nitems:\n",
        f"- {FLOW}",
        '\ufeff{\n\t"apiVersion": "v1",\n\t"kind": "ConfigMap",\n\t"metadata": {"name": "one"}\n}',
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: one, uid: x, resourceVersion: '3'}\nstatus: {}\n",
    ],
)
def test_a_manifest_is_read_as_people_save_it(content):
    assert parse(content) == [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "one"}}]


def test_scalars_mean_what_they_mean_to_kubectl():
    (body,) = parse(f"{ONE}data:\n  day: 2026-01-31\n  at: 10:30\n  op: =\n  9000: x\nmodes: [0644, 0o644, '0o644']\n")
    assert body["data"] == {"day": "2026-01-31", "at": "10:30", "op": "=", "9000": "x"}
    assert body["modes"] == [420, 420, "0o644"]


def merged(**pod):
    body = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": pod}
    repeats.merge_repeats(body)
    return body["spec"]


def test_repeated_entries_are_merged_so_that_a_container_sees_the_same():
    env = [("A", "/bin"), ("B", "$(A) $$(A) $(C)"), ("A", "$(A):/opt"), ("C", "$(A)")]
    pod = merged(
        containers=[{"name": "a", "env": [{"name": name, "value": value} for name, value in env]}],
        hostAliases=[{"ip": "192.0.2.1", "hostnames": [name]} for name in "ab"],
        imagePullSecrets=[{"name": "a"}, {"name": "a"}],
    )
    values = [(each["name"], each["value"]) for each in pod["containers"][0]["env"]]
    assert values == [("B", "/bin $$(A) $(C)"), ("A", "/bin:/opt"), ("C", "$(A)")]
    assert (pod["hostAliases"][0]["hostnames"], pod["imagePullSecrets"]) == (["a", "b"], [{"name": "a"}])
    with pytest.raises(InputError, match="sets the variable A twice, and refers to the first"):
        merged(containers=[{"name": "a", "env": [{"name": "A", "valueFrom": {}}, {"name": "A", "value": "$(A)"}]}])
    assert merged(containers=[1], hostAliases="x") == {"containers": [1], "hostAliases": "x"}


def test_the_rules_of_an_aggregated_role_are_left_to_its_controller():
    role = "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: a}\nrules: []\n"
    assert "rules" in parse(role)[0]
    assert "rules" not in parse(role + "aggregationRule: {clusterRoleSelectors: [{}]}")[0]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (f"{ONE}data: [hunter2\nx: y", "not valid YAML near line 5"),
        (f"{ONE}data: {{{{ hunter2 }}}}", "a template is not rendered"),
        (f"```yaml\n{ONE}```", "Markdown fence"),
        (f"{ONE}data:\n\ta: hunter2", "line 5. Indent with spaces"),
        (ONE.replace("kind: ", "kind:\xa0"), "no-break space"),
        ('{\n// hunter2\n"kind": "List"\n}', "Take out the comment"),
        (b"\x80\x81hunter2", "not valid YAML"),
        (ONE + ONE, "Put --- between them"),
        ("<html>hunter2</html>", "document 1 of a.yml is text"),
        (f"{ONE}---\nkind: Pod", "document 2 of a.yml has no apiVersion"),
        (ONE.replace("name:", "generateName:"), "has no metadata.name"),
        (ONE.replace("one", "../secrets"), "does not allow"),
        (ONE.replace("one", "one, labels: {a: 1}"), "Quote numbers"),
        (ONE.replace("ConfigMap", "Secret") + "stringData: {a: [hunter2]}", "stringData that are not a map of text"),
        ("apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization", "Call it kustomization.yaml"),
        (f"{ONE}x: .inf", "JSON cannot"),
        (f"{ONE}x: &x [*x]", "nested more than 100"),
        pytest.param("x: " + "[" * 500 + "]" * 500, "nested more than 100", id="deep"),
        pytest.param("- " * 200_000 + "x", "nested more than 100", id="deep enough to crash libyaml"),
        pytest.param(BOMB, "fewer aliases", id="aliases"),
        pytest.param(f"{ONE}---\n" * 2001, "more than 2000 objects", id="many"),
    ],
)
def test_a_bad_manifest_gets_one_error_that_quotes_none_of_it(content, words):
    with pytest.raises(InputError, match=r"^manifest: ") as caught:
        parse(content)
    assert words in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_a_folder_is_read_by_name_without_hidden_and_other_files(tmp_path):
    for file in ("b.yaml", "a/z.YML", ".git/c.yml", "README.md", "c.yml~"):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text(ONE.replace("one", file.replace("/", "-")))
    (tmp_path / "a/loop").symlink_to(tmp_path)
    found = sources.read_manifest(Manifest(str(tmp_path)), 1)
    assert [body["metadata"]["name"] for body in found] == ["a-z.YML", "b.yaml"]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda file: None, "No such file"),
        (lambda file: file.mkdir(), "holds no object"),
        (lambda file: file.write_text("---\n"), "holds no object"),
        (os.mkfifo, "not a regular file"),
        (lambda file: file.touch() or os.truncate(file, 1 << 34), "larger than 32 MiB"),
    ],
)
def test_a_file_that_cannot_be_a_manifest_is_refused(tmp_path, make, words):
    make(tmp_path / "a.yml")
    with pytest.raises(InputError, match=words):
        sources.read_manifest(Manifest(str(tmp_path / "a.yml")), 1)


@pytest.mark.parametrize(
    ("entry", "start"),
    [
        ({}, "manifest: is missing"),
        ({"manifest": "a", "chart": "b"}, "manifest: cannot go together"),
        ({"manifest": "a", "name": "Web,x=y"}, "name: "),
        ({"manifest": "a", "name": "a" * 54}, "name: "),
        ({"manifest": "a", "namespace": "--all"}, "namespace: "),
        ({"manifest": "a", "values": {"a": 1}}, "values: is only for"),
        ({"manifest": "a", "wait_timeout": "soon"}, "wait_timeout: "),
        ({"manifest": "a", "wait_timeout": 0}, "wait_timeout: is zero"),
        ({"manifest": "a", "chrat": "b"}, "an add-on: has the unknown key 'chrat'. Did you mean 'chart'?"),
        ({"manifest": ONE}, "manifest: must be one line"),
        ({"manifest": "https://127.0.0.1/a.yml"}, "checksum: is missing"),
        ({"manifest": "ftp://127.0.0.1/a.yml"}, "manifest: is not a URL"),
        ({"manifest": "a", "checksum": "sha512:" + "0" * 64}, "checksum: is not"),
        ({"chart": "a", "repo": "stable"}, "repo: is not a URL"),
        ({"chart": "--help", "repo": "https://127.0.0.1"}, "chart: is not a chart's name"),
        ({"chart": "a", "repo": "https://127.0.0.1", "version": 1.10}, "version: YAML read this"),
        ({"chart": "a", "repo": "oci://me:pw@127.0.0.1"}, "chart: has a login"),
        ({"chart": "a", "version": "1"}, "version: is only for"),
        ({"chart": "a", "values": {"a": "x" * 2**20}}, "values: is larger"),
    ],
)
def test_a_bad_entry_names_its_option(entry, start):
    with pytest.raises(InputError) as caught:
        AddonSpec.parse({"name": "web", **entry})
    assert str(caught.value).startswith(start)


def test_an_entry_of_a_list_has_the_modules_defaults():
    spec = AddonSpec.parse({"name": "web", "chart": "web", "repo": "oci://127.0.0.1/charts/", "version": 2})
    assert spec == AddonSpec("web", Chart("oci://127.0.0.1/charts/web", None, "2"), "default", True, 300)
    assert AddonSpec.parse({"name": "web", "state": "absent", "manifest": "gone.yml"}).source is None
