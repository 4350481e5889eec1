"""The errors that users read. Each message says what went wrong, why, and what to do."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any


class MusterError(Exception):
    """Fails the task with this message and no traceback. Keyword arguments join the task's result."""

    def __init__(self, message: str, **result: Any) -> None:
        super().__init__(message)
        self.result = result


class InputError(MusterError):
    """What the user wrote cannot be used. Raised before anything changes."""

    def __init__(self, option: str, problem: str) -> None:
        super().__init__(f"{option}: {problem}")
        self.option = option
        self.problem = problem


class InputErrors(InputError):
    """Several at once. `option` and `problem` are those of the first."""

    def __init__(self, errors: list[InputError]) -> None:
        super().__init__(errors[0].option, errors[0].problem)
        self.errors, self.args = errors, (f"{len(errors)} problems:" + "".join(f"\n- {each}" for each in errors),)


class Mistakes:
    """As a context manager, it raises all that `noted` has caught within it."""

    def __init__(self) -> None:
        self.errors: list[InputError] = []

    @contextlib.contextmanager
    def noted(self, unless: str | None = None) -> Iterator[None]:
        """An error whose problem begins with `unless` is dropped."""
        try:
            yield
        except InputError as error:
            found = error.errors if isinstance(error, InputErrors) else [error]
            self.errors += [each for each in found if not (unless and each.problem.startswith(unless))]

    def __enter__(self) -> Mistakes:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        errors = list({str(each): each for each in self.errors}.values())
        if errors and kind is None:
            raise InputErrors(errors) if errors[1:] else errors[0]
