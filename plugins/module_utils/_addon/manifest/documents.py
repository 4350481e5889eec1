"""Reads the YAML or JSON of a manifest as kubectl does."""

from __future__ import annotations

import contextlib
import json
import math
import re
from collections.abc import Iterator
from typing import Any

from ..._errors import InputError, MusterError
from ..objects import MOST_OBJECTS, Object, objects_in

DEEPEST = 100
#: Keys and values in one document, with its aliases expanded. Ten times what the API server's largest object has.
MOST_NODES = 1_000_000
_TAG = "tag:yaml.org,2002:"
_REMEDIES = {
    r"^```": "Take out the Markdown fence around it.",
    r"^ *\t": "Indent with spaces, not tabs.",
    r"^\s*\xa0|:\xa0": "Replace the no-break space there with an ordinary one.",
    r"^\s*(//|/\*)": "Take out the comment, which JSON does not allow.",
}


class _Unusable(Exception):
    """Ends a sentence that begins with the file's name."""


def parse(content: bytes, option: str, where: str) -> list[Object]:
    """From bytes, so that a byte-order mark is honoured. No error quotes the text, which may hold a secret."""
    try:
        import yaml
    except ImportError:
        raise MusterError(
            "The Python package PyYAML is missing where this task runs. Install it: pip install PyYAML"
        ) from None

    found: list[Object] = []
    try:
        for number, document in enumerate(_documents(content), 1):
            found += objects_in(_as_json(document), option, f"document {number} of {where}")
            check_count(len(found), option)
    except _Unusable as error:
        raise InputError(option, f"{where} {error}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        near = f" near line {mark.line + 1}" if mark else ""
        remedy = _remedy(content, mark.line if mark else None)
        raise InputError(option, f"{where} is not valid YAML{near}. {remedy}") from None
    return found


def _remedy(content: bytes, line: int | None) -> str:
    """A parser may notice a fault only on the line after it."""
    lines = content.decode(errors="replace").splitlines()[max(line - 1, 0) : line + 1] if line is not None else []
    found = (remedy for pattern, remedy in _REMEDIES.items() if any(re.search(pattern, each) for each in lines))
    return next(found, "Correct it; a template is not rendered.")


def check_count(count: int, option: str) -> None:
    if count > MOST_OBJECTS:
        raise InputError(option, f"has more than {MOST_OBJECTS} objects. Split it into several add-ons.")


def _documents(content: bytes) -> Iterator[Any]:
    import yaml

    # Files that were joined with cat have a byte-order mark each.
    text = re.sub("(?m)^\ufeff", "", content.decode(json.detect_encoding(content)))
    # JSON may be indented with tabs, which YAML forbids.
    with contextlib.suppress(ValueError, RecursionError):
        return iter(list(_json_values(text)))

    base: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

    class Loader(base, yaml.composer.Composer):  # type: ignore[misc]
        # libyaml's own composer refuses an anchor that is defined again.
        check_node, get_node = yaml.composer.Composer.check_node, yaml.composer.Composer.get_node

        def __init__(self, stream: str) -> None:
            base.__init__(self, stream)
            yaml.composer.Composer.__init__(self)

        def compose_node(self, parent: Any, index: Any) -> Any:
            if not isinstance(event := self.peek_event(), yaml.AliasEvent):
                self.anchors.pop(event.anchor, None)
            return super().compose_node(parent, index)

        def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
            """To kubectl 2026-01-31, 10:30 and = are text, and 0o644 is a number."""
            tag = super().resolve(kind, value, implicit)
            if kind is not yaml.ScalarNode or not implicit[0]:
                return tag
            if re.fullmatch(r"0o[0-7]+", value):
                return f"{_TAG}int"
            return f"{_TAG}str" if tag in (f"{_TAG}timestamp", f"{_TAG}value") or ":" in value else tag

        def construct_document(self, node: Any) -> Any:
            keys = [key.value for key, _value in node.value] if isinstance(node, yaml.MappingNode) else []
            if keys.count("kind") > 1:
                # The first object would vanish without a word, and be pruned.
                line = node.start_mark.line + 1
                raise _Unusable(f"has two objects in the document at line {line}. Put --- between them.")
            return super().construct_document(node)

    _check_size(yaml.parse(text, Loader))
    return yaml.load_all(text, Loader)


def _json_values(text: str) -> Iterator[Any]:
    """One after another, as jq prints them."""
    decoder, start, end = json.JSONDecoder(), re.compile(r"\S"), 0
    while found := start.search(text, end):
        value, end = decoder.raw_decode(text, found.start())
        yield value


def _check_size(events: Iterator[Any]) -> None:
    """Before anything is built: a few aliases can stand for gigabytes, and deep nesting crashes libyaml."""
    import yaml

    count = 0
    sizes: dict[str, int] = {}
    opened: list[tuple[str, int]] = []
    for event in events:
        if isinstance(event, yaml.DocumentStartEvent):
            count, sizes = 0, {}
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor or "", count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = count - start
        elif isinstance(event, yaml.ScalarEvent) and event.anchor:
            sizes[event.anchor] = len(event.value) // 32
        elif isinstance(event, yaml.AliasEvent):
            count += sizes.get(event.anchor or "", 0)
        count += 1
        if count > MOST_NODES:
            raise _Unusable(f"has a document with more than {MOST_NODES} values. Split it, or use fewer aliases.")
        _check_depth(len(opened))


def _check_depth(depth: int) -> None:
    if depth > DEEPEST:
        raise _Unusable(f"is nested more than {DEEPEST} deep. Flatten it.")


def _as_json(value: Any, depth: int = 0) -> Any:
    _check_depth(depth)
    if isinstance(value, dict):
        return {
            key if isinstance(key, str) else json.dumps(_as_json(key)): _as_json(item, depth + 1)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_as_json(item, depth + 1) for item in value]
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    if value is None or isinstance(value, (str, int)) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise _Unusable("holds a value that JSON cannot, such as .inf or a set. Write it as quoted text.")
