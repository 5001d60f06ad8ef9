"""Files that likely hold a key or a password. A model gets them only where a plan names them."""

import re
from functools import lru_cache
from pathlib import Path

from dsh_notebook.files.databases import readable
from dsh_notebook.sandbox.staging import Stamp, is_settled, stamp

LARGEST_SEARCHED_BYTES = 64_000
_KEY_FILE = re.compile(
    r"(.*\.(env|pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|ovpn|tfstate|tfvars)"
    r"|id_(rsa|dsa|ecdsa|ed25519)|_?netrc|rootkey\.csv|credentials|client_secret.*"
    r"|(service[-_]account.*|kaggle|keys|token|credentials|secrets)\.(json|ya?ml|toml))",
    re.IGNORECASE | re.DOTALL,
)
_BACKUP_ENDING = re.compile(r"(\.(bak|old|orig|backup)|~)$", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PASSWORDS = re.compile(r"\b(passwords?|passwd)\b")
_SECRETS = re.compile(
    r"\b(credentials?|creds|secrets?)\b|^(key|token)s?( copy)?( (txt|json|ya?ml|pickle))?$"
    r"|\b(api|access|auth|secret|private|ssh) ?(key|token)s?( copy)?( \w+)?$"
)
_KEYS = re.compile(r"(key|token)s?\b")  # common in the names of data too
_RANDOM_TEXT = re.compile(rb"\b(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16,}")
_ANYTHING = re.compile(b"")
# Formats that their issuers chose so that they can be recognised.
_CONTENT = re.compile(
    rb"-----BEGIN [A-Z ]*PRIVATE KEY|\b(?:AKIA[0-9A-Z]{16}\b|sk-(?:proj|ant|or)-[\w-]{20}"
    rb"|sk-[A-Za-z0-9]{32}|[sr]k_live_\w{20}|gh[pousr]_\w{36}|github_pat_\w{22}|glpat-[\w-]{20}"
    rb"|xox[bpa]-\d{10}|AIza[\w-]{35}|hf_[A-Za-z]{34}\b)"
)


def is_key_file(name: str) -> bool:
    """Whether the name is one that programs give to their keys."""
    return bool(_KEY_FILE.fullmatch(_base_name(name)))


def is_credential(name: str, path: Path) -> bool:
    """Whether the name and the content together make a key likely."""
    words = " ".join(_WORD.findall(_base_name(name))).lower()
    if is_key_file(name) or _PASSWORDS.search(words) or holds_key(path):
        return True
    if _SECRETS.search(words):
        return _search(path, _ANYTHING)
    return bool(_KEYS.search(words)) and _search(path, _RANDOM_TEXT)


def _base_name(name: str) -> str:
    return _BACKUP_ENDING.sub("", name.rpartition("/")[2])


def holds_key(path: Path) -> bool:
    return _search(path, _CONTENT)


def _search(path: Path, pattern: re.Pattern[bytes]) -> bool:
    """Files of keys are small."""
    try:
        status = path.stat()
        if status.st_size > LARGEST_SEARCHED_BYTES:
            return False
        search = _remembered if is_settled(status) else _remembered.__wrapped__
        return search(path, pattern, stamp(status))
    except OSError:  # which reading it as an input reports
        return False


@lru_cache(maxsize=50_000)
def _remembered(path: Path, pattern: re.Pattern[bytes], _: Stamp) -> bool:
    return bool(pattern.search(readable(path).read_bytes()))
