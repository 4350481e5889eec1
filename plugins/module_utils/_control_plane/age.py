"""Encrypts and decrypts backups in the format of `age`, as streams."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._errors import InputError, MusterError

SUFFIX = ".age"
KEY_OPTION = "muster_backup_key"
_MAGIC = b"age-encryption.org/"


def _library() -> Any:
    try:
        import pyrage  # type: ignore[import-untyped]
    except ImportError:
        raise MusterError(
            "An encrypted backup needs the Python package pyrage. Install it: pip install pyrage"
        ) from None
    return pyrage


def _recipient(text: str) -> Any:
    return (_library().ssh if text.startswith("ssh-") else _library().x25519).Recipient.from_str(text)


def check_recipients(keys: Sequence[str], option: str) -> None:
    for number, key in enumerate(keys):
        try:
            _recipient(key)
        except _library().RecipientError:
            raise InputError(
                f"{option}[{number}]", "is damaged, or of a kind that age does not take. Copy it again."
            ) from None


def encrypt(source: Path, target: Path, recipients: Sequence[str]) -> None:
    try:
        with source.open("rb") as plain, target.open("wb") as encrypted:
            _library().encrypt_io(plain, encrypted, list(map(_recipient, recipients)))
    except (_library().EncryptError, OSError) as error:
        raise MusterError(f"The backup cannot be written into {target.parent} ({error}). Check its disk.") from None


def is_encrypted(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def decrypt(source: Path, target: Path, key: str) -> None:
    """`key` is the text of an identity file of age's, or of an ssh key with no passphrase."""
    library = _library()
    try:
        identities = [library.x25519.Identity.from_str(each) for each in re.findall(r"AGE-SECRET-KEY-1\w+", key)]
        identities = identities or [library.ssh.Identity.from_buffer(f"{key.strip()}\n".encode())]
    except library.IdentityError:
        raise InputError(
            KEY_OPTION, "is no private key of age's, nor an ssh key without a passphrase. Name a file that holds one."
        ) from None
    try:
        with source.open("rb") as encrypted, target.open("wb") as plain:
            library.decrypt_io(encrypted, plain, identities)
    except (library.DecryptError, OSError) as error:
        if "no matching key" in str(error).lower():
            raise InputError(KEY_OPTION, f"is not a key that {source} was encrypted to. Give one that is.") from None
        raise InputError("muster_backup", f"{source} is not a whole backup ({error}). Name another.") from None
