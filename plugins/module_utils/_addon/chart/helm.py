"""Runs helm 3 or 4. Values go to its standard input and credentials in files, so none is on a command line."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from ..._clients.kubernetes import Cluster
from ..._errors import InputError, MusterError
from ..._secrets import Secrets
from ..manifest.sources import files_below
from ..objects import ADDON_LABEL
from ..sensitive import all_text
from ..spec import AddonSpec, Chart
from .helm_kubeconfig import kubeconfig_for
from .release import ChartFiles, is_hidden

#: The first with --labels and --dry-run=server.
OLDEST = (3, 13)
#: How much longer than its own timeout helm may run, in seconds.
GRACE = 60
# These would point helm at another cluster or store than the task's.
_OVERRIDING = ("HELM_KUBE", "HELM_NAMESPACE", "HELM_DRIVER", "HELM_DEBUG", "KUBERNETES_")
_IN_CRDS = re.compile(rb"(?:[^/]+/(?:charts/[^/]+/)*)?crds/")


class HelmFailed(MusterError):
    def __init__(self, doing: str, cause: str, remedy: str) -> None:
        super().__init__(f"chart: helm cannot {doing}: {cause.rstrip('.')}. {remedy}")
        self.cause = cause


def find_program() -> str:
    program = shutil.which("helm")
    if not program:
        raise InputError(
            "chart", "needs helm, which is not on the PATH where this task runs. Install helm 3.13 or newer."
        )
    return os.path.abspath(program)


def local_path(chart: Chart) -> Path:
    path = Path(os.path.abspath(os.path.expanduser(chart.reference)))
    if not os.path.exists(path):
        raise InputError("chart", f"there is no {chart.reference}. Correct the path, or give repo too.")
    return path


class Helm:
    """For one release. `scratch` is a private folder."""

    def __init__(self, cluster: Cluster, spec: AddonSpec, namespace: str, scratch: Path) -> None:
        self._cluster, self._spec, self._namespace, self._scratch = cluster, spec, namespace, scratch
        self._values = spec.source.values if isinstance(spec.source, Chart) else {}
        self._program = program = find_program()
        told = self._run(["version", "--template={{.Version}}"], "tell its version", "Install it again.")
        found = re.match(r"v?([0-9]+)\.([0-9]+)", told)
        self._version = (int(found[1]), int(found[2])) if found else (0, 0)
        if self._version < OLDEST:
            raise InputError("chart", f"needs helm 3.13 or newer, and {program} is {told[:40].strip()}. Upgrade it.")

    def fetch(self, chart: Chart) -> Path:
        """Once, so that the chart that is compared is the one that is installed."""
        if chart.is_local:
            return local_path(chart)
        pull = ["pull", f"--destination={self._scratch}", *([f"--version={chart.version}"] if chart.version else [])]
        remedy = "Check chart, repo and version."
        if chart.repo:
            parts = urlsplit(chart.repo)
            entry = {
                "name": "repo",
                "url": parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(),
                "username": unquote(parts.username or ""),
                "password": unquote(parts.password or ""),
            }
            files = {"--repository-config": {"repositories": [entry]}}
            cache = f"--repository-cache={self._scratch / 'indexes'}"
            said = self._run(["repo", "update", cache], "read the repository", "Check repo.", files=files)
            # helm 3 reports this failure and exits with 0.
            if not (self._scratch / "indexes" / "repo-index.yaml").exists():
                raise HelmFailed("read the repository", self._cause(said, ""), "Check repo.")
            self._run([*pull, cache, "--", f"repo/{chart.reference}"], "fetch it", remedy, files=files)
        else:
            self._run([*pull, "--", chart.reference], "fetch it", remedy)
        return next(self._scratch.glob("*.tgz"))

    def rehearse(self, chart: Path) -> bytes:
        """The manifest that `upgrade` would apply. helm checks it against the cluster."""
        reply = self._on_cluster(
            [*self._upgrade(), "--dry-run=server", "--output=json", "--", self._spec.name, str(chart)], "render it"
        )
        return str(json.loads(reply).get("manifest") or "").encode()

    def template(self, chart: Path, api_versions: list[str], *more: str) -> bytes:
        """The same, unchecked, for when helm cannot rehearse."""
        flags = [f"--kube-version={self._cluster.version()}", *(f"--api-versions={each}" for each in api_versions)]
        words = ["template", "--values=-", "--no-hooks", *flags, *more]
        return self._on_cluster([*words, "--", self._spec.name, str(chart)], "render it").encode()

    def crds(self, chart: Path, api_versions: list[str]) -> bytes:
        """Those in the folders crds of the chart and of the subcharts that its values enable."""
        everything = self._run(["show", "crds", "--", str(chart)], "read it", "Correct the chart.").encode()
        if not everything.strip():
            return b""
        try:
            rendered = self.template(chart, api_versions, "--include-crds")
        except HelmFailed:
            # A chart may insist on what only a lookup in the cluster gives. Any other fault shows in the rehearsal.
            return everything
        _, *parts = re.split(rb"(?m)^---\n# Source: (.*)\n", rendered)
        return b"\n---\n".join(text for source, text in zip(parts[::2], parts[1::2]) if _IN_CRDS.match(source))

    def files(self, chart: Path) -> ChartFiles:
        listed = _digests(chart)
        if not chart.is_dir():
            return ChartFiles(listed)
        if not any(is_hidden(file.relative_to(chart).as_posix()) for file in files_below(chart, hidden=True)):
            return ChartFiles(listed, {})
        # Only helm can tell which of them .helmignore leaves in.
        packed = self._scratch / "packed"
        self._run(["package", f"--destination={packed}", "--", str(chart)], "read it", "Correct the chart.")
        found = _digests(next(packed.glob("*.tgz")))
        return ChartFiles(listed, {name: digest for name, digest in found.items() if is_hidden(name)})

    def upgrade(self, chart: Path) -> None:
        self._on_cluster([*self._upgrade(), "--", self._spec.name, str(chart)], "install it")

    def roll_back(self, revision: int) -> None:
        words = ["rollback", f"--timeout={self._spec.timeout}s", *self._overwriting]
        self._on_cluster([*words, "--", self._spec.name, str(revision)], "roll it back")

    def uninstall(self) -> None:
        words = ["uninstall", "--ignore-not-found", f"--timeout={self._spec.timeout}s", "--", self._spec.name]
        self._on_cluster(words, "uninstall it")

    def _upgrade(self) -> list[str]:
        # Without --reset-values, helm keeps the old values when there are no new ones.
        words = ["upgrade", "--install", "--values=-", "--reset-values", f"--timeout={self._spec.timeout}s"]
        # helm 4 would overwrite a CRD that someone else has installed.
        return [*words, "--skip-crds", f"--labels={ADDON_LABEL}={self._spec.name}", *self._overwriting]

    @property
    def _overwriting(self) -> list[str]:
        """helm 4 stops at a field that someone has edited, where helm 3 overwrites it."""
        return ["--server-side=true", "--force-conflicts"] if self._version >= (4, 0) else []

    def _on_cluster(self, words: list[str], doing: str) -> str:
        # A request of our own renews the credentials if that is due.
        self._cluster.version()
        return self._run(
            [f"--namespace={self._namespace}", *words],
            doing,
            "Correct the chart, its values or what helm names, then run again.",
            files={"--kubeconfig": kubeconfig_for(self._cluster.access)},
        )

    def _run(
        self,
        words: list[str],
        doing: str,
        remedy: str,
        *,
        files: Mapping[str, Any] | None = None,
    ) -> str:
        environment = {name: value for name, value in os.environ.items() if not name.startswith(_OVERRIDING)}
        environment.update(KUBECONFIG=os.devnull, KUBECACHEDIR=str(self._scratch / "discovery"))
        limit = self._spec.timeout + GRACE
        with contextlib.ExitStack() as stack:
            given = {flag: stack.enter_context(self._private(content)) for flag, content in (files or {}).items()}
            stdin, _name = stack.enter_context(self._private(self._values))
            try:
                process = subprocess.Popen(
                    [self._program, *(f"{flag}={name}" for flag, (_descriptor, name) in given.items()), *words],
                    stdin=stdin,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    pass_fds=[descriptor for descriptor, _name in given.values()],
                    env=environment,
                    cwd=self._scratch,
                )
            except OSError as error:
                raise HelmFailed("be started", f"{self._program}: {error.strerror}", "Install it again.") from None
            stack.enter_context(process)
            stack.callback(process.kill)
            try:
                output, errors = (part.decode(errors="replace") for part in process.communicate(timeout=limit))
            except subprocess.TimeoutExpired:
                raise HelmFailed(doing, f"it took over {limit} s", "Raise wait_timeout, and run again.") from None
        if process.returncode:
            raise HelmFailed(doing, self._cause(output, errors), remedy)
        return output

    def _cause(self, output: str, errors: str) -> str:
        values = Secrets()
        values.add(*all_text(self._values))
        # `repo update` gives the cause among its progress lines, and the other commands after their warnings.
        of_repository = re.search(r"^\.\.\.Unable to get an update .*\n(.*)", output, re.MULTILINE)
        said = of_repository[1] if of_repository else errors.partition("Error: ")[2] or errors
        return " ".join(values.scrub(said).split()) or "it gave no reason"

    @contextlib.contextmanager
    def _private(self, content: object) -> Iterator[tuple[int, str]]:
        """A file's descriptor and path. On Linux it is in no folder, so that a killed run leaves no key behind."""
        nameless = os.path.isdir("/proc/self/fd")
        with tempfile.TemporaryFile() if nameless else tempfile.NamedTemporaryFile(dir=self._scratch) as file:
            # helm reads JSON as YAML, which has no escaped surrogate pairs.
            text = json.dumps(content, ensure_ascii=False)
            text = re.sub("[\x7f-\x9f\u2028\u2029\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", text)
            file.write(text.encode(errors="replace"))
            file.seek(0)
            yield file.fileno(), f"/proc/self/fd/{file.fileno()}" if nameless else file.name


def _digests(chart: Path) -> dict[str, str]:
    digests = {}
    try:
        if chart.is_dir():
            for file in filter(Path.is_file, files_below(chart)):
                digests[str(file.relative_to(chart))] = hashlib.sha256(file.read_bytes()).hexdigest()
        else:
            with tarfile.open(chart) as archive:
                for member in archive:
                    if member.isfile() and (content := archive.extractfile(member)):
                        digests[member.name.partition("/")[2]] = hashlib.sha256(content.read()).hexdigest()
    except (OSError, EOFError, tarfile.TarError) as error:
        cause = getattr(error, "strerror", None) or "it is not a chart's archive"
        raise InputError("chart", f"cannot read {chart}: {cause}. Name a chart's folder or its .tgz file.") from None
    if "Chart.yaml" not in digests:
        raise InputError("chart", f"{chart} has no Chart.yaml. Name a chart's folder or its .tgz file.")
    return digests
