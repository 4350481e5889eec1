"""The one set of rules for what is a secret, and the masking that keeps one out of all that is shown."""

from __future__ import annotations

import ast
import base64
import contextlib
import functools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote

MASK = "********"
# Masking "1" or "yes" everywhere would garble output and hide nothing worth hiding.
SHORTEST_SECRET = 4
# A variable may hold JSON that is nested deeper than Python can recurse.
_DEEPEST = 100
#: The fields of a result whose shape is not ours.
FOREIGN = ("outputs", "result")

# These two are matched against a name's words, in lower case and joined by "_".
_CREDENTIAL = re.compile(
    r"(?:passw(?:or)?d|passphrase|secret|token|credential)s?(?:_|$)|(?:api|access|private)_?key|authorization$"
    r"|(?:pass|_pwd|(?<!o)auth|(?:^|_)(?:salt|dsn|licen[cs]e)|_keys?|_key_data|connection_?string|webhook_?url)$"
)
#: These name a secret, say where it is or how to use it, or only sound like one.
_HARMLESS = re.compile(
    r"(?:^|_)(?:existing|max|min|num)_|pull_secrets?$|(?:by|com|proxy_|cgi_|wsgi_|grpc_)pass$"
    r"|(?:topology|label|annotation|taint|selector|cache|public|sort|partition|primary|routing|object)_keys?$"
    r"|(?:^|_)(?:names?|namespace|ref|file|path|dir|directory|enabled|create|type|mode|method|policy|provider"
    r"|description|audience|issuer|endpoint|(?<!webhook_)url|ttl|seconds|length|size|limit)$"
)
#: Under these, `key` is the key of a label, of a map or of a cache.
_HAS_PLAIN_KEYS = re.compile(r"tolerations|taints|match|items|cache|ref$|selector", re.IGNORECASE)
#: A switch, a reference to a variable, or the path of a file.
_NO_SECRET = re.compile(
    r"(?i:true|false|none|null|yes|no)?|[|>][-+]?|[{\[][]}]?|\$+(?:[({]\w+[)}]|[A-Z_]+)"
    r"|/(?:etc|var|run|opt|usr|home|root|tmp|srv|mnt)/\S*"
)

_NAME = r"(?P<name>[A-Za-z_][\w.-]{0,80})"
_QUOTED = r"\"[^\"\n]*\"|'[^'\n]*'"
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_PRIVATE_KEY = re.compile(r"PRIVATE KEY-----\s+([A-Za-z0-9+/=\s]+)-----END")
#: The ways in which commands and config files give a name its value.
_SETTINGS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        rf"(?<![\w.-])(?:--?)?{_NAME}=(?=(?P<value>{_QUOTED}|[^\s\"']+))",
        rf"(?<![\w.-])--?{_NAME} +(?=(?P<value>{_QUOTED}|[^\s\"'-][^\s\"']*))",
        rf"^[ \t-]*{_NAME}(?:: | +=)[ \t]*(?P<value>\S.*)$",
        rf"^[ \t]*{_NAME}[ \t]+(?P<value>{_QUOTED}|[^\s=-]\S*)$",
        rf"\"{_NAME}\" *: *(?P<value>\"(?:[^\"\\\n]|\\.)*\")",
        rf"\bname: {_NAME}\n[ \t]*value: (?P<value>\S.*)$",
        rf"<{_NAME}>(?P<value>[^<\n]+)</",
    )
]


@functools.lru_cache(maxsize=4096)
def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+", "_", name[-200:]).strip("_").lower()


def is_credential(name: str) -> bool:
    """Whether a variable, a flag or a key of that name holds a secret."""
    return bool(_CREDENTIAL.search(_words(name)) and not _HARMLESS.search(_words(name)))


def _spans(text: str) -> Iterator[tuple[int, int]]:
    """Where the text holds secrets."""
    for pattern in (_URL_PASSWORD, _PRIVATE_KEY):
        yield from (found.span(1) for found in pattern.finditer(text))
    for found in (each for pattern in _SETTINGS for each in pattern.finditer(text) if is_credential(each["name"])):
        start, value = found.start("value"), found["value"].rstrip()
        if re.fullmatch(r"([\"']).*\1", value):
            start, value = start + 1, value[1:-1]
        if MASK not in value and not _NO_SECRET.fullmatch(value):
            yield start, start + len(value)


def secrets_in(value: object) -> list[str]:
    """In options, objects or text. It takes them unchecked, since an error about them must be masked too."""
    return with_escaped(_walk(value, "", secret=False, depth=0))


def with_escaped(texts: Iterable[str]) -> list[str]:
    """Each also as JSON has it."""
    return sorted({form for text in texts for form in (text, json.dumps(text)[1:-1])})


def texts_in(value: object) -> Iterator[str]:
    """For data of which any part may be secret."""
    if isinstance(value, (Mapping, list, tuple)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from texts_in(item)
    elif isinstance(value, str):
        yield value


def _walk(value: object, parent: str, *, secret: bool, depth: int) -> Iterator[str]:
    if depth > _DEEPEST or value is None or isinstance(value, bool):
        return
    if isinstance(value, Mapping):
        yield from _in_map(value, parent, secret=secret, depth=depth + 1)
    elif isinstance(value, (list, tuple)):
        for before, item in zip(("", *value), value):
            is_argument = isinstance(before, str) and re.fullmatch(r"--?[\w.-]+", before) and str(item)[:1] != "-"
            hidden = secret or bool(is_argument and is_credential(before))
            yield from _walk(item, parent, secret=hidden, depth=depth + 1)
    else:
        text = str(value)
        if secret and not _NO_SECRET.fullmatch(text):
            yield text
        if (decoded := _decoded(text)) is not None:
            yield from _walk(decoded, parent, secret=secret, depth=depth + 1)
        else:
            yield from (form for start, end in _spans(text) for form in (text[start:end], unquote(text[start:end])))


def _in_map(given: Mapping[Any, Any], parent: str, *, secret: bool, depth: int) -> Iterator[str]:
    kind = str(given.get("kind", "")).strip().lower()
    for key, item in given.items():
        if kind == "secret" and key in ("data", "stringData"):
            yield from _data(item, is_encoded=key == "data", depth=depth)
            continue
        if kind == "customresourcedefinition":
            continue
        # A variable is {name, value}.
        name = str(given.get("name", key) if key == "value" else key)
        if name == "key":
            hidden = not (_HAS_PLAIN_KEYS.search(parent) or {"operator", "effect", "path"} & given.keys())
        else:
            is_harmless = _HARMLESS.search(_words(name)) and not isinstance(item, (Mapping, list))
            # A volume's `secret` only names one.
            is_reference = name == "secret" and isinstance(item, Mapping) and {"secretName", "name"} & item.keys()
            hidden = not (is_harmless or is_reference) and (secret or is_credential(name))
        yield from _walk(item, parent if parent == "taints" else name, secret=hidden, depth=depth)


def _data(data: object, *, is_encoded: bool, depth: int) -> Iterator[str]:
    """All of a Secret's values, whatever their keys. Of a file among them, also the secrets within it."""
    data = _decoded(data) or data if isinstance(data, str) else data
    for text in map(str, filter(None, data.values() if isinstance(data, Mapping) else [data])):
        plain = text
        with contextlib.suppress(ValueError):
            plain = base64.b64decode(text).decode() if is_encoded else text
        if plain.lower() not in ("true", "false"):
            yield from (text, plain, *_walk(plain, "", secret=False, depth=depth))


def _decoded(text: str) -> object:
    """The list or map that the text spells, if it does."""
    for decode in (json.loads, ast.literal_eval) if text.lstrip().startswith(("[", "{")) else ():
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return decode(text.strip())
    return None


def _masked_in_place(text: str) -> str:
    pieces, done = [], 0
    for start, end in sorted(_spans(text)):
        pieces += [text[done:start], MASK] if start >= done else []
        done = max(done, end)
    return "".join(pieces) + text[done:]


class Secrets:
    def __init__(self, *secrets: object) -> None:
        self._forms: list[str] = []
        self.add(*secrets)

    def add(self, *secrets: object) -> None:
        """Masks each secret whole, in base64, and line by line, since logs are shown a line at a time."""
        forms = set(self._forms)
        for secret in (str(secret) for secret in secrets if secret is not None):
            if len(secret) >= SHORTEST_SECRET:
                forms |= {secret, base64.b64encode(secret.encode(errors="replace")).decode()}
                forms |= {line.strip() for line in secret.splitlines() if len(line.strip()) >= SHORTEST_SECRET}
        self._forms = sorted(forms, key=len, reverse=True)

    def within(self, value: object) -> list[str]:
        """Those that the JSON value holds."""
        text = json.dumps(value)
        return [form for form in self._forms if json.dumps(form)[1:-1] in text]

    def clear_of(self, text: str, cut: int) -> int:
        """The first place from `cut` on where the text can be cut with no secret split."""
        while ends := [
            at + len(form)
            for form in self._forms
            if (at := text.find(form, max(cut - len(form) + 1, 0), cut + len(form) - 1)) >= 0
        ]:
            cut = max(ends)
        return cut

    def scrub(self, value: Any) -> Any:
        """A copy with every secret masked in its text. Our own keys stay, so that results keep their shape."""
        if not self._forms:
            return value
        if isinstance(value, str):
            for form in self._forms:
                value = value.replace(form, MASK)
            return value
        if isinstance(value, Mapping):
            return {key: (self.scrub_data if key in FOREIGN else self.scrub)(item) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [self.scrub(item) for item in value]
        return value

    def scrub_data(self, value: Any) -> Any:
        """For JSON whose shape is not ours, where a key or a number can be a secret too."""
        if not self._forms:
            return value
        if isinstance(value, dict):
            masked: dict[str, Any] = {}
            for key, item in value.items():
                shown = self.scrub(key)
                while shown != key and (shown in masked or shown in value):
                    shown += "*"
                masked[shown] = self.scrub_data(item)
            return masked
        if isinstance(value, list):
            return [self.scrub_data(item) for item in value]
        if isinstance(value, (int, float)) and not isinstance(value, bool):
            return value if self.scrub(str(value)) == str(value) else MASK
        return self.scrub(value)

    def scrub_diff(self, diff: Any) -> Any:
        """A diff also holds secrets that no option has any more. However short, each is masked where it stands."""

        def in_place(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {key: item if str(key).endswith("_header") else in_place(item) for key, item in value.items()}
            if isinstance(value, (list, tuple)):
                return [in_place(item) for item in value]
            return _masked_in_place(value) if isinstance(value, str) else value

        def without_keys(value: Any) -> Any:
            """They name things, such as a job "renew-token", and say nothing of what lies below."""
            return [[without_keys(item)] for item in value.values()] if isinstance(value, Mapping) else value

        if isinstance(diff, list):
            return [self.scrub_diff(each) for each in diff]
        shown = Secrets(*self._forms, *secrets_in(without_keys(diff))).scrub(in_place(diff))
        if isinstance(diff.get("after"), str) and diff.get("before") != diff["after"]:
            shown["after"] += "# A masked value changes.\n" if shown.get("before") == shown["after"] else ""
        return shown
