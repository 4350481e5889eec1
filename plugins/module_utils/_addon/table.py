"""The options of an add-on."""

from __future__ import annotations

from functools import partial

from .. import _schema as schema
from .. import _values as values
from .._errors import InputError
from .._labels import is_dns_label
from .._schema import BOOLEAN, DNS_LABEL, MAP, Option, Table, choice, text


def _name(value: object, option: str, longest: int) -> str:
    name = values.text(value, option).strip()
    if not is_dns_label(name) or len(name) > longest:
        raise InputError(
            option,
            f"{values.quoted(name)} is not allowed. Use at most {longest} lower-case letters, digits and '-', "
            "with a letter or digit at each end.",
        )
    return name


def _line(value: object, option: str) -> str:
    written = values.text(value, option).strip()
    if not written or not written.isprintable():
        raise InputError(option, "must be one line of text. Give a name, a path or a URL, not a file's content.")
    return written


_LINE = text(_line, r".*\S.*")
ADDON = Table(
    {
        # helm's limit for the name of a release.
        "name": Option(
            text(partial(_name, longest=53), DNS_LABEL),
            "Also the name of a chart's release. At most 53 lower-case letters, digits and `-`.",
            required=True,
        ),
        "state": Option(
            schema.STATE,
            "`absent` needs only `name`. It deletes the add-on's namespaces and CRDs too, unless one holds an object "
            "that stays.",
            "present",
        ),
        "manifest": Option(
            _LINE,
            "A YAML or JSON file, a folder of those, a kustomization's folder, or a URL. Give this or `chart`. On "
            "the controller, a relative path is looked up beside the inventory, in its parent, and then as Ansible "
            "would.",
        ),
        "checksum": Option(
            text(values.text), "The manifest's, as `sha256:<digits>` or `sha512:<digits>`. A URL needs one."
        ),
        "chart": Option(
            _LINE, "A chart's name in `repo`, an `oci://` reference, or the path of a chart's folder or archive."
        ),
        "repo": Option(
            _LINE, "The URL of the chart's repository. One that is not `oci://` may hold a user and a password."
        ),
        "version": Option(
            _LINE, "The version of a chart in a repository, or a range. Without it, every run takes the newest."
        ),
        "values": Option(
            MAP, "The chart's values, at most 1 MiB. One that is left out goes back to the chart's default."
        ),
        "namespace": Option(
            text(partial(_name, longest=63), DNS_LABEL),
            "For the release, and each object that names none. It is created if it is missing.",
            "default",
        ),
        "wait": Option(BOOLEAN, "Waits until the add-on is ready, or is gone.", True),
        "wait_timeout": Option(
            schema.TIMEOUT,
            "It also bounds the waits that `wait` does not skip: for CRDs, a chart's hooks and another run.",
            "5m",
        ),
        "on_failure": Option(
            choice("rollback", "hold"),
            "For an update that does not become ready. `rollback` puts back the last one that did, and deletes no "
            "data.",
            "rollback",
        ),
        "delete_data": Option(
            BOOLEAN,
            "Lets pruning and `state: absent` delete claims, volumes and their owners. A claim that another pod "
            "uses, or that is marked to be kept, stays even so.",
            False,
        ),
    },
    blank=(None, "", {}),
)
