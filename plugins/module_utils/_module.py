"""One definition of a module, which runs either as a real module or in the controller's process."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator, ValidationResult

from ._clients.credentials.sensitive import inline_secrets
from ._errors import MusterError
from ._options import in_their_types
from ._secrets import FOREIGN, Secrets
from ._terminal import printable, uncoloured
from ._values import listed

if TYPE_CHECKING:
    from ._reports import Part, Planned

Params = Mapping[str, Any]
Result = dict[str, Any]

#: In a result that must not be printed, and among the arguments of a module whose caller takes care of that.
HOLDS_SECRETS, UNMASKED = "holds_secrets", "_muster_unmasked"


class Reporter:
    """What a running task tells the user. Everything passes through `shown` first."""

    def __init__(self, show: Callable[[str], None] | None = None) -> None:
        self.secrets = Secrets()
        self.warnings: list[str] = []
        #: The task's result for later tasks to compute with, if masking has changed any of its values.
        self.unmasked: Result | None = None
        #: For muster_report: the steps that it has planned, what it has found to be no longer declared, and the status.
        self.plan: list[Planned] = []
        self.undeclared: list[str] = []
        self.parts: list[Part] = []
        self._show = show

    def progress(self, line: str) -> None:
        """Shown at once when the task runs in process. A real module has no way to, so there it is dropped."""
        if self._show:
            self._show(self.shown(line))

    def shown(self, text: str) -> str:
        """The text with no secrets and no control codes."""
        text = printable(self.secrets.scrub(text))
        # A code in the middle of a secret hides it from the mask, and not from the reader.
        plain = uncoloured(text)
        masked = str(self.secrets.scrub(plain))
        return text if masked == plain else masked

    def left_alone(self, option: str, names: Iterable[str]) -> None:
        """They are in the cluster, and that option does not have them."""
        if names := sorted(names):
            self.undeclared += [f"{option}: {name}" for name in names]
            self.progress(f"Not in {option}, so left alone: {listed(names)}")

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)


@dataclass(frozen=True)
class Module:
    argument_spec: Mapping[str, Any]
    run: Callable[[Params, bool, Reporter], Result]
    #: mutually_exclusive, required_if and the like, as AnsibleModule takes them.
    constraints: Mapping[str, Any] = field(default_factory=dict)
    #: The secrets inside the options. It is given them unchecked too, so that a refusal of them is masked.
    find_secrets: Callable[[Params], Iterable[str]] | None = None

    def secrets_of(self, params: Params) -> list[str]:
        hidden = (params.get(name) for name, spec in self.argument_spec.items() if spec.get("no_log"))
        nested = self.find_secrets(params) if self.find_secrets else ()
        return [*(value for value in hidden if isinstance(value, str)), *inline_secrets(params), *nested]

    def checked(self, params: Params) -> ValidationResult:
        """As Ansible checks a real module's options. Raises InputError for a value that has no form of its type."""
        validator = ArgumentSpecValidator(self.argument_spec, **self.constraints)
        result: ValidationResult = validator.validate(in_their_types(params, self.argument_spec))
        return result

    def execute(self, params: Params, report: Reporter, *, check_mode: bool, diff: bool) -> Result:
        """The task's scrubbed result, failed or not. `run` may always return a diff; it is kept only when asked for."""
        report.secrets.add(*self.secrets_of(params))
        try:
            result = {"changed": False, **self.run(params, check_mode, report)}
        except MusterError as error:
            result = {"changed": False, **error.result, "failed": True, "msg": str(error)}
        if (changes := result.pop("diff", None)) is not None and diff:
            result["diff"] = report.secrets.scrub_diff(changes)
        report.warnings = [report.shown(warning) for warning in report.warnings]
        if isinstance(result.get("msg"), str):
            # Ansible prints this field as it is, and the others as JSON.
            result["msg"] = report.shown(result["msg"])
        shown = dict(report.secrets.scrub(result))
        if shown != result:
            report.unmasked = {**result, HOLDS_SECRETS: True}
        return shown

    def main(self) -> None:
        report = Reporter()
        module = _DiscreetModule(self, report.secrets)
        result = self.execute(module.params, report, check_mode=module.check_mode, diff=module._diff)
        if report.unmasked and module.may_unmask:
            result = report.unmasked
        elif report.unmasked:
            result = _without_masked(result, report.unmasked)
            report.warn("Returned values that hold a secret are null. To get them with async, set no_log: true.")
        # Ansible echoes the arguments at -vvv, and knows nothing of the secrets that `run` found inside them.
        module.params = report.secrets.scrub(module.params)
        for warning in report.warnings:
            module.warn(warning)
        if result.pop("failed", False):
            module.fail_json(**result)
        module.exit_json(**result)


def _without_masked(shown: Result, unmasked: Result) -> Result:
    """With null for each value that holds a secret, so that no later task goes on with the mask."""

    def kept(key: str, value: Any) -> Any:
        if value == unmasked[key]:
            return value
        return _without_masked(value, unmasked[key]) if isinstance(value, dict) and key not in FOREIGN else None

    return {key: kept(key, value) for key, value in shown.items()}


class _DiscreetModule(AnsibleModule):
    """Ansible logs the arguments, and echoes those that it refuses, before `run` has seen them."""

    def __init__(self, definition: Module, secrets: Secrets) -> None:
        self._definition, self._secrets = definition, secrets
        super().__init__(dict(definition.argument_spec), supports_check_mode=True, **definition.constraints)  # type: ignore[no-untyped-call]

    def _load_params(self) -> None:
        super()._load_params()  # type: ignore[no-untyped-call]
        self.may_unmask = bool(self.params.get(UNMASKED))
        self.params = {name: value for name, value in self.params.items() if name != UNMASKED}
        try:
            self.params = in_their_types(self.params, self._definition.argument_spec)
        except MusterError as error:
            # It is too early for fail_json.
            self._secrets.add(*self._definition.secrets_of(self.params))
            print(json.dumps({"failed": True, "changed": False, "msg": printable(self._secrets.scrub(str(error)))}))
            sys.exit(1)

    def _log_invocation(self) -> None:
        """Not logged: only `run` knows every secret that the arguments hold."""

    def fail_json(self, msg: str, **result: Any) -> NoReturn:
        self._secrets.add(*self._definition.secrets_of(self.params))
        self.params: Params = self._secrets.scrub(self.params)
        super().fail_json(printable(self._secrets.scrub(msg)), **result)
