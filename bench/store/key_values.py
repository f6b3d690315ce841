"""Stores small values that the app and the command line share, by key or by digest."""

import hashlib
from typing import Any

from sqlite_utils import Database

from bench.core.errors import InputError
from bench.core.run import from_json, to_json
from bench.store.transaction import writing


def remember(db: Database, key: str, value: str | None) -> None:
    """Saves a value under a key, or deletes the key if the value is None."""
    with writing(db):
        db.execute("DELETE FROM meta WHERE key = ?", [key])
        if value is not None:
            db.execute("INSERT INTO meta VALUES (?, ?)", [key, value])


def recall(db: Database, key: str) -> str | None:
    """Returns the value saved under a key, if there is one."""
    row = db.execute("SELECT value FROM meta WHERE key = ?", [key]).fetchone()
    return str(row[0]) if row else None


def remember_base_url(db: Database, url: str) -> None:
    remember(db, "base_url", url)


def last_base_url(db: Database) -> str | None:
    return recall(db, "base_url")


def alias_key(db: Database) -> str:
    """Returns the secret from which a bundle's aliases for endpoints and folders are made."""
    return str(db.execute("SELECT value FROM meta WHERE key = 'alias_key'").fetchone()[0])


def save_by_digest(db: Database, kind: str, value: Any) -> str:
    """Saves a value that is too long for a URL, and returns a digest to put there instead."""
    document = to_json(value)
    digest = f"{kind}-{hashlib.sha256(document.encode()).hexdigest()[:12]}"
    if not db.execute("SELECT 1 FROM uploads WHERE digest = ?", [digest]).fetchone():
        with writing(db):
            db.execute("INSERT OR IGNORE INTO uploads VALUES (?, ?)", [digest, document])
    return digest


def find_by_digest(db: Database, kind: str, digest: str, of_type: Any) -> Any:
    """Returns a value that `save_by_digest` saved, or None if the store lacks it."""
    query = "SELECT document FROM uploads WHERE digest = ? AND digest LIKE ?"
    row = db.execute(query, [digest, f"{kind}-%"]).fetchone()
    return from_json(row[0], of_type) if row else None


def save_profile(db: Database, hours: tuple[float, ...]) -> str:
    """Saves a traffic profile's requests in each hour, and returns its digest."""
    return save_by_digest(db, "hours", hours)


def load_profile(db: Database, digest: str) -> tuple[float, ...]:
    """Returns a saved traffic profile, and raises an `InputError` if the store lacks it."""
    hours: tuple[float, ...] | None = find_by_digest(db, "hours", digest, tuple[float, ...])
    if hours is None:
        raise InputError(
            "The traffic profile in this address is not in the store. Upload it again."
        )
    return hours
