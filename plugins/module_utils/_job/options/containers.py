"""Turns the shorthand options of a container into Kubernetes fields."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ... import _schema as schema
from ... import _values as values
from ..._errors import InputError
from ..._labels import is_dns_label
from ..._schema import Option, Table

Object = dict[str, Any]

RESERVED_VARIABLES = (
    "MUSTER_INPUTS",
    "MUSTER_ISOLATED",
    "MUSTER_JOB_NAME",
    "MUSTER_NAMESPACE",
    "MUSTER_OUTPUTS",
    "MUSTER_POOL",
    "MUSTER_RUN_ID",
)
#: Linux refuses to start a program with a longer argument, or a longer NAME=value.
LONGEST_STRING = 128 * 1024 - 1


def check_length(text: str, option: str, name: str = "") -> None:
    size = len(f"{name}={text}".encode(errors="replace")) if name else len(text.encode(errors="replace"))
    if size > LONGEST_STRING:
        raise InputError(
            option,
            f"holds {size} bytes, and the limit for one variable or argument is 128 KiB, which Linux sets. "
            "Put it in a file, for example from a ConfigMap in objects.",
        )


def literal(text: str) -> str:
    """The text as a kubelet must be given it, so that it expands no $(NAME) in it and halves no $$."""
    return text.replace("$", "$$")


def expanded(text: str, variables: Mapping[str, str]) -> str:
    """What a kubelet makes of a command's word or a variable's value."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)", lambda found: variables.get(found[1], found[0]) if found[0] != "$$" else "$", text
    )


def clean_text(value: object, option: str) -> str:
    text = values.text(value, option)
    if re.search("[\0\ud800-\udfff]", text):
        raise InputError(option, "holds a NUL or bytes that are not UTF-8. Encode it, for example with b64encode.")
    return text


def word(value: object, option: str) -> str:
    text = clean_text(value, option).strip()
    if not text or re.search(r"\s", text):
        raise InputError(option, f"{values.quoted(text)} is empty or holds a space. Correct it.")
    return text


def raw_object(value: object, option: str) -> Object:
    """A piece of a manifest. YAML's dates become text, as they would in kubectl."""
    return dict(json.loads(json.dumps(values.mapping(value, option), default=str)))


def raw_objects(value: object, option: str) -> list[Object]:
    return [raw_object(item, f"{option}[{index}]") for index, item in enumerate(values.sequence(value, option))]


def _words(value: object, option: str) -> list[str]:
    try:
        items = values.sequence(value, option)
    except InputError:
        # Text such as "[ -f ready ]" is a command, though it looks like a list.
        items = [value]
    if isinstance(value, str) and items == [value]:
        try:
            items = shlex.split(value)
        except ValueError as error:
            raise InputError(option, f"cannot be split into words ({error}). Write it as a list.") from None
        if operator := _shell_operator(value):
            raise InputError(
                option,
                f"no shell runs it, so its '{operator}' would be only an argument. Write the command as "
                "[sh, -c, '...'], or quote that word.",
            )
    texts = [clean_text(item, f"{option}[{index}]") for index, item in enumerate(items)]
    for index, text in enumerate(texts):
        check_length(text, f"{option}[{index}]")
    # $(NAME) and $$(NAME) mean what they do in Kubernetes, but a shell's $$ must not arrive as $.
    return [re.sub(r"\${2,}(?![$(])", lambda found: found[0] * 2, text) for text in texts]


def _shell_operator(command: str) -> str | None:
    """The first that is neither quoted, nor part of a URL or of a version such as a>=1."""
    bare = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", "_", command, flags=re.DOTALL)
    bare = re.sub(r"(?<=://)[^\s|<>&;]*(?:[&;][^\s|<>&;]+)*|(?<=\w)[<>]=", "", bare)
    found = re.search(r"[|&;<>]+", bare)
    return found[0] if found else None


def variable_value(value: object, option: str) -> str:
    return "" if value is None else clean_text(value, option)


def variable_name(value: object, option: str) -> str:
    name = values.text(value, option).strip()
    if not re.fullmatch(r"[!-<>-~]+", name):
        # The name is not shown: it may be a whole NAME=value.
        raise InputError(option, "has a name that is empty or holds '=' or a space. Write it as {NAME: value}.")
    if name in RESERVED_VARIABLES:
        raise InputError(option, f"{name} is set for every job by the collection. Use another name.")
    return name


def variables(value: object, option: str) -> dict[str, Object]:
    """From a map or a Kubernetes list: by name, each variable's unescaped `value` or its `valueFrom`."""
    given = values.list_or_map(value, option)
    if isinstance(given, dict):
        items = [{"name": key, "value": item} for key, item in given.items()]
    else:
        items = [
            values.mapping(item, f"{option}[{index}]", keys=("name", "value", "valueFrom"))
            for index, item in enumerate(given)
        ]
    found: dict[str, Object] = {}
    for item in items:
        name = variable_name(item.get("name", ""), option)
        if item.get("valueFrom") is None:
            found[name] = {"value": variable_value(item.get("value"), f"{option}.{name}")}
            check_length(found[name]["value"], f"{option}.{name}", name)
        elif item.get("value"):
            raise InputError(f"{option}.{name}", "has both value and valueFrom. Keep one.")
        else:
            found[name] = {"valueFrom": raw_object(item["valueFrom"], f"{option}.{name}.valueFrom")}
    return found


def _env(value: object, option: str) -> list[Object]:
    return [
        {"name": name, **({"value": literal(source["value"])} if "value" in source else source)}
        for name, source in variables(value, option).items()
    ]


def _resources(value: object, option: str) -> Object:
    given = values.mapping(value, option, keys=("requests", "limits", "claims"))
    resources: Object = {"claims": raw_objects(given["claims"], f"{option}.claims")} if given.get("claims") else {}
    amounts = {}
    for side in ("requests", "limits"):
        for name, amount in values.mapping(given.get(side), f"{option}.{side}").items():
            amounts[side, name] = values.quantity(amount, f"{option}.{side}.{name}")
            resources.setdefault(side, {})[name] = str(amount).strip()
    for (_side, name), amount in amounts.items():
        if amount > amounts.get(("limits", name), amount):
            raise InputError(f"{option}.requests.{name}", "is above its limit. Lower the request, or raise the limit.")
    return resources


OBJECT = replace(schema.MAP, parse=raw_object)
_TEXT = schema.text(clean_text)
_WORDS = schema.either("list or text", _words, schema.a_list(_TEXT), _TEXT)
#: A sidecar takes these too.
SHORTHAND = Table(
    {
        "image": Option(schema.text(word, schema.WORD), "It is needed, unless `from_pod` or `pod_spec` gives one."),
        "command": Option(
            _WORDS, "Text is split into words. No shell runs it, so an unquoted operator such as `&&` is refused."
        ),
        "args": Option(_WORDS, "The arguments, in the same forms."),
        "env": Option(
            schema.either("map or list", _env, schema.MAP, schema.a_list(schema.MAP)),
            "Variables, as a map or as Kubernetes' list. Nothing in a value is expanded, and one may hold 128 KiB. The "
            "value of one that is named like a credential, such as `DB_PASSWORD`, is masked in all output.",
        ),
        "env_from": Option(schema.a_list(OBJECT), "As a container's `envFrom`."),
        "working_dir": Option(_TEXT, "The main container's working directory."),
        "resources": Option(replace(schema.MAP, parse=_resources), "The main container's `requests` and `limits`."),
        "volume_mounts": Option(schema.a_list(OBJECT), "As a container's `volumeMounts`."),
    }
)


def as_fields(read: Mapping[str, Any]) -> Object:
    """Those of the parsed options that are a container's, as Kubernetes has them."""
    given = {re.sub(r"_(\w)", lambda found: found[1].upper(), key): read[key] for key in SHORTHAND.options}
    return {field: list(value) if isinstance(value, tuple) else value for field, value in given.items() if value}


def dns_label(value: object, option: str) -> str:
    """The name of a container or a namespace."""
    name = values.text(value, option).strip()
    if not is_dns_label(name):
        raise InputError(
            option, f"{values.quoted(name)} is not a valid name. Use at most 63 lower-case letters, digits and '-'."
        )
    return name


def sidecar(value: object, option: str) -> Object:
    """A Kubernetes container, in which the job's own shorthand works too."""
    given = raw_object(value, option)
    for needed in ("name", "image"):
        if not given.get(needed):
            raise InputError(option, f"has no {needed}. Give each sidecar a name and an image.")
    return {
        **{key: item for key, item in given.items() if key not in SHORTHAND.options},
        **as_fields(SHORTHAND.read(given, f"{option}.")),
        "name": dns_label(given["name"], f"{option}.name"),
        "restartPolicy": "Always",
    }
