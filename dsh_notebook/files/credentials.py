"""Files that likely hold a key or a password. A model gets them only where a plan names them."""

import re
from functools import lru_cache
from pathlib import Path

from dsh_notebook.files.databases import readable
from dsh_notebook.sandbox.staging import Stamp, is_settled, stamp

LARGEST_SEARCHED_BYTES = 64_000
_NAME = re.compile(
    r".*\.(env|pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|ovpn|tfstate|tfvars)"
    r"|(id_(rsa|dsa|ecdsa|ed25519)|_?netrc|rootkey\.csv|(key|token)(\.\w+)?)"
    r"|(service[-_]account.*|kaggle|keys)\.(json|ya?ml|toml)"
    r"|.*(credentials?|secrets?|passwords?|passwd)(\.\w+)?|client_secret.*"
    r"|.*(api|access|auth|secret|private|ssh)[-_ .]?(key|token)s?([-_ .(].*)?",
    re.IGNORECASE | re.DOTALL,
)
# Formats that their issuers chose so that they can be recognised.
_CONTENT = re.compile(
    rb"-----BEGIN [A-Z ]*PRIVATE KEY|\b(?:AKIA[0-9A-Z]{16}\b|sk-(?:proj|ant|or)-[\w-]{20}"
    rb"|sk-[A-Za-z0-9]{32}|[sr]k_live_\w{20}|gh[pousr]_\w{36}|github_pat_\w{22}|glpat-[\w-]{20}"
    rb"|xox[bpa]-\d{10}|AIza[\w-]{35}|hf_[A-Za-z]{34}\b)"
)


def has_credential_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name.rpartition("/")[2]))


def is_credential(name: str, path: Path) -> bool:
    if has_credential_name(name):
        return True
    try:
        status = path.stat()
        if status.st_size > LARGEST_SEARCHED_BYTES:
            return False
        return _remembered(path, stamp(status)) if is_settled(status) else _holds_key(path)
    except OSError:  # which reading it as an input reports
        return False


@lru_cache(maxsize=50_000)
def _remembered(path: Path, _: Stamp) -> bool:
    return _holds_key(path)


def _holds_key(path: Path) -> bool:
    return bool(_CONTENT.search(readable(path).read_bytes()))
