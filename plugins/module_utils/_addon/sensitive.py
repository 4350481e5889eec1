"""Says where an add-on's options and objects are to be searched for secrets."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from .. import _values as values
from .._errors import InputError
from .._secrets import secrets_in, texts_in, with_escaped
from .objects import SECRET, Object, kind_of


def secrets_in_options(options: Mapping[str, Any]) -> list[str]:
    """It takes them unchecked, since an error about them must be masked too."""
    urls = [str(options.get(name)) for name in ("manifest", "repo", "chart")]
    found = [*secrets_in(urls), *(url.partition("?")[2] for url in urls if "://" in url)]
    try:
        return [*found, *secret_values(values.mapping(options.get("values"), "values"))]
    except InputError:
        return [*found, str(options["values"])]


def secret_values(chart_values: object) -> list[str]:
    return secrets_in(chart_values)


def all_text(chart_values: object) -> list[str]:
    """For helm's errors, which can quote any value."""
    return with_escaped(texts_in(chart_values))


def secrets_in_objects(objects: Iterable[Object], chart_values: object = None) -> list[str]:
    """With the values that a chart has put in a Secret."""
    objects = list(objects)
    held = secrets_in([body for body in objects if kind_of(body) == SECRET])
    return [*secrets_in(objects), *(text for text in all_text(chart_values) if any(text in each for each in held))]
