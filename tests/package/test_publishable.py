"""Builds the collection, and puts the package through the checks that Galaxy and the docs site make."""

import ast
import os
import re
import subprocess
import sys
import tarfile
import zlib
from pathlib import Path

import pytest
import yaml

from support import ROOT
from support.ansible import environment
from support.api_tier import free_ports
from support.commands import example, shell

REQUIREMENTS = Path(__file__).with_name("requirements.txt")
SHIPPED = {
    *("CHANGELOG.md", "FILES.json", "LICENSE", "MANIFEST.json", "README.md"),
    *("docs", "examples", "meta", "playbooks", "plugins", "roles"),
}
# ansible-test's other checks first download a bootstrap script, so they cannot run offline.
OFFLINE_SANITY = (
    *("action-plugin-docs", "compile", "empty-init", "ignores", "line-endings", "no-assert", "no-get-exception"),
    *("no-illegal-filenames", "no-smart-quotes", "replace-urlopen", "shebang", "symlinks"),
    *("use-argspec-type-path", "use-compat-six"),
)
#: Imports that need no line in meta/requirements.txt, and why.
PROVIDED = {
    **dict.fromkeys(("ansible", "jinja2", "yaml"), "comes with ansible-core"),
    "urllib3": "comes with kubernetes",
}


def run(*command, cwd=ROOT, env=None):
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=800,
        check=False,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("package")


@pytest.fixture(scope="module")
def tool(home):
    """Runs one of the pinned tools, which are installed on first use, where it cannot see the checkout."""
    venv = Path(os.environ.get("MUSTER_PACKAGE_VENV") or ROOT / ".dev" / "package-venv")
    stamp = venv / f"installed-{zlib.crc32(REQUIREMENTS.read_bytes())}"
    if not stamp.exists():
        run(sys.executable, "-m", "venv", venv)
        run(venv / "bin" / "pip", "install", "--quiet", "--disable-pip-version-check", "-r", REQUIREMENTS)
        stamp.touch()
    env = environment(
        PATH=f"{venv / 'bin'}{os.pathsep}{os.environ['PATH']}",
        HOME=home,
        ANSIBLE_COLLECTIONS_PATH=home / "collections",
        LC_ALL="C.UTF-8",
    )
    return lambda name, *args, cwd=home: run(venv / "bin" / name, *args, cwd=cwd, env=env)


@pytest.fixture(scope="module")
def package(tool, home):
    tool("ansible-galaxy", "collection", "build", ROOT, "--output-path", home)
    (built,) = home.glob("muster-kube-*.tar.gz")
    return built


@pytest.fixture(scope="module")
def installed(tool, home, package):
    tool("ansible-galaxy", "collection", "install", "--offline", package, "-p", home / "collections")
    return home / "collections" / "ansible_collections" / "muster" / "kube"


def test_the_package_holds_the_product_and_no_leftovers(package):
    with tarfile.open(package) as archive:
        members = archive.getmembers()
    assert {member.name.split("/")[0] for member in members} == SHIPPED
    leftover = r"(^|/)(\.|__pycache__|tests?/|molecule/|kubeconfig$)|\.(pyc|orig|rej|retry|log|key|crt|pem|tar|gz)$"
    assert [member.name for member in members if re.search(leftover, member.name)] == []
    assert [member.name for member in members if not (member.isfile() or member.isdir())] == []


def test_an_execution_environment_gets_every_python_package_that_the_plugins_import(tool, home, installed):
    imported = set()
    for file in (installed / "plugins").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    needed = imported - sys.stdlib_module_names - PROVIDED.keys() - {"ansible_collections"}
    report = tool("ansible-builder", "introspect", home / "collections")
    declared = yaml.safe_load(report[report.index("---") :])
    assert {re.match(r"[\w-]+", line)[0].removesuffix("-client") for line in declared["python"]} == needed
    assert {line.split()[0] for line in declared["system"]} >= {"openssh-clients", "zstd"}


def test_the_readmes_commands_install_all_that_a_module_needs(tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    env = {"PATH": f"{tmp_path / 'venv/bin'}{os.pathsep}{os.defpath}", "ANSIBLE_COLLECTIONS_PATH": tmp_path}
    steps = [example("README.md", "pip install"), example("README.md", "ansible-galaxy")]
    shell("\n".join(["pip install ansible-core", *steps]), **env)
    options = f"host=127.0.0.1:{free_ports(1)[0]} api_key=none query=[].name"
    said = shell(f"ansible localhost -m muster.kube.node_pool_info -a '{options}' || true", cwd=tmp_path, **env)
    assert "Cannot reach the API server at https://127.0.0.1" in said


def test_galaxy_imports_it_without_a_warning(tool, package):
    log = tool("python", "-m", "galaxy_importer.main", package)
    assert "Importer processing completed successfully" in log
    assert re.findall(r"^(?:WARNING|ERROR).*", log, re.MULTILINE) == []


def test_the_docs_site_can_render_every_plugin_and_role(tool, installed):
    tool("antsibull-docs", "lint-collection-docs", "--plugin-docs", installed)


def test_the_sanity_tests_that_run_offline_pass(tool, installed):
    # A page for a private action would put it into the list that ansible-doc shows users.
    private = {file.name for file in installed.glob("plugins/action/internal_*.py")}
    private -= {file.name for file in installed.glob("plugins/modules/*.py")}
    series = re.search(r"\d+\.\d+", tool("ansible-test", "--version"))[0]
    (installed / "tests/sanity").mkdir(parents=True)
    (installed / f"tests/sanity/ignore-{series}.txt").write_text(
        "".join(f"plugins/action/{name} action-plugin-docs\n" for name in sorted(private))
    )
    chosen = [f"--test={name}" for name in OFFLINE_SANITY]
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    log = tool("ansible-test", "sanity", "--local", "--python", version, *chosen, cwd=installed)
    assert set(re.findall(r'Running sanity test "([\w-]+)"', log)) == set(OFFLINE_SANITY), log
    assert "Skipping" not in log, log
