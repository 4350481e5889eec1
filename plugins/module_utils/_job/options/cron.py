"""When a scheduled job runs."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ... import _values as values
from ..._errors import InputError

#: The values of `overlap`, as a CronJob's concurrencyPolicy.
OVERLAPS = {"skip": "Forbid", "replace": "Replace", "allow": "Allow"}
_NICKNAMES = {
    **dict.fromkeys(("@yearly", "@annually"), "0 0 1 1 *"),
    **dict.fromkeys(("@daily", "@midnight"), "0 0 * * *"),
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@hourly": "0 * * * *",
}
_EXAMPLE = 'Write a minute, an hour, a day, a month and a weekday, such as "0 3 * * *", or @daily.'


@dataclass(frozen=True)
class CronSchedule:
    cron: str
    timezone: str
    overlap: str

    @property
    def for_debians_cron(self) -> str:
        """For Kubernetes a day with a step is a restriction like any other, and for that cron a kind of star."""
        fields, days = _NICKNAMES.get(self.cron, self.cron).replace("?", "*").split(), {2: "1-31/", 4: "0-6/"}
        return " ".join(field.replace("*/", days.get(place, "*/")) for place, field in enumerate(fields))


def parse_time_zone(value: object, option: str) -> str:
    return values.time_zone(values.text(value, option).strip(), option).key


def parse_schedule(value: object, option: str) -> str:
    if not isinstance(value, str):
        raise InputError(option, f"must be text, but is {values.kind_of(value)}. {_EXAMPLE}")
    words = value.split()
    if len(words) == 1 and (nickname := f"@{words[0].lower().lstrip('@')}") in _NICKNAMES:
        return nickname
    if "TZ=" in value:
        raise InputError(option, "names a time zone, which Kubernetes refuses there. Put it in timezone.")
    if len(words) != 5 or len(value) > 500:
        raise InputError(option, f"{values.quoted(value)} does not have five fields. {_EXAMPLE}")
    # Kubernetes has only 0 for Sunday.
    words[4] = re.sub(r"(?<![\d/-])7(?!\d)", "0", re.sub(r"(?<![\d/])([0-6])-7(?![\d/])", r"\1-6,0", words[4]))
    return " ".join(words)
