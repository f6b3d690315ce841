"""Records which browsers are signed in, in files beside the store that outlast a restart.

Each session is an empty file, whose name gives away neither its cookie nor the operator token.
"""

import hashlib
import hmac
import os
import secrets
from pathlib import Path

from bench.core.errors import StoreError
from bench.core.paths import cannot_write, store_path, work_folder


def start(token: str) -> str:
    """Signs a browser in, and returns the value of its cookie."""
    cookie = secrets.token_urlsafe(32)
    session_file = _session_file(token, cookie)
    try:
        session_file.parent.mkdir(mode=0o700, exist_ok=True)
        session_file.touch(mode=0o600)
    except OSError as error:
        raise cannot_write(session_file.parent, error) from error
    return cookie


def is_open(token: str, cookie: str) -> bool:
    """Returns whether the cookie was issued under this token, and has not signed out since."""
    try:
        return bool(cookie) and os.path.exists(_session_file(token, cookie))
    except StoreError:
        return False


def end(token: str, cookie: str) -> None:
    """Signs out the browser that has this cookie, and any copy of it."""
    session_file = _session_file(token, cookie)
    try:
        session_file.unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(session_file.parent, error) from error


def _session_file(token: str, cookie: str) -> Path:
    name = hmac.new(token.encode(), cookie.encode(errors="replace"), hashlib.sha256).hexdigest()
    return work_folder(store_path()) / "sessions" / name
