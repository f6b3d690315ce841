"""Opens the store, migrating it and loading the built-in library when needed."""

import errno
import os
import re
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import msgspec
from filelock import FileLock
from sqlite_utils import Database

from bench.core.errors import StoreError
from bench.core.paths import free_bytes, make_private, store_path, work_folder
from bench.store import built_in
from bench.store.schema import migrations

BUSY_TIMEOUT_S = 30
GARBLED = (msgspec.DecodeError, zlib.error)
"""What a stored document raises when its bytes are damaged."""


@contextmanager
def open_store(path: Path | None = None) -> Iterator[Database]:
    """Yields a connection for this thread, and raises SQLite's errors as a `StoreError`."""
    path = path or store_path()
    try:
        db = _connect(path)
    except (sqlite3.Error, OSError) as error:
        raise StoreError(_explain(path, error)) from error
    try:
        with as_store_errors(path):
            yield db
    finally:
        db.close()


@contextmanager
def as_store_errors(path: Path) -> Iterator[None]:
    """Turns an error from SQLite or from a damaged document into a `StoreError` with advice."""
    try:
        yield
    except (sqlite3.Error, *GARBLED) as error:
        raise StoreError(_explain(path, error)) from error


def _connect(path: Path) -> Database:
    path.parent.mkdir(parents=True, exist_ok=True)
    # SQLite would make the file readable by everyone. Its WAL files copy this file's mode.
    with suppress(FileExistsError):
        path.resolve().touch(mode=0o600, exist_ok=False)
    connection = sqlite3.connect(path, timeout=BUSY_TIMEOUT_S)
    try:
        db = Database(connection, execute_plugins=False)
        db.execute("PRAGMA foreign_keys = ON")
        db.execute("PRAGMA secure_delete = ON")
        needs_set_up = _needs_set_up(db, path)
        make_private(path)  # only now that the file is known to be a store
        if needs_set_up:
            # Two processes that migrate at once collide.
            with FileLock(work_folder(path) / "migrate.lock"):
                db.enable_wal()
                migrations.apply(db)
                built_in.install(db)
    except BaseException:
        connection.close()
        raise
    return db


@cache
def _known_migrations() -> set[str]:
    return {migration.name for migration in migrations.pending(Database(memory=True))}


def _needs_set_up(db: Database, path: Path) -> bool:
    """Returns whether the store lacks a migration or the current built-in library.

    It raises a `StoreError` for another program's database, or one that a newer Sizeup wrote.
    """
    tables = set(db.table_names())
    if tables and migrations.migrations_table not in tables:
        raise StoreError(f"{path} is another program's database. Point SIZEUP_STORE elsewhere.")
    known = _known_migrations()
    applied = {migration.name for migration in migrations.applied(db)}
    if applied - known:
        raise StoreError(
            f"{path} was written by a newer Sizeup and has been left as it is. Upgrade Sizeup, or "
            "point SIZEUP_STORE at another file."
        )
    return applied != known or not built_in.is_installed(db)


def _explain(path: Path, error: Exception) -> str:
    """Returns a message that gives the error's likely cause and what to do about it."""
    name = getattr(error, "sqlite_errorname", "")
    garbled = isinstance(error, GARBLED) or re.search("decode to UTF-8|malformed", str(error))
    if garbled or name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        advice = (
            "It is damaged, or is not a store. Restore a backup, or set SIZEUP_STORE elsewhere."
        )
    elif (
        name.startswith("SQLITE_FULL")
        or getattr(error, "errno", 0) == errno.ENOSPC
        or _is_disk_full(path)
    ):
        advice = "The disk is full. Free some space; what was saved before is safe."
    elif os.path.exists(path) and path.stat().st_uid != os.geteuid() and not is_writable(path):
        advice = (
            "It belongs to another user, and is closed or read-only to you. Run Sizeup as that "
            "user, or set SIZEUP_STORE elsewhere."
        )
    elif name.startswith("SQLITE_READONLY") or not is_writable(path):
        advice = "It or its folder is read-only. Make both writable, or set SIZEUP_STORE elsewhere."
    elif name.startswith("SQLITE_BUSY"):
        advice = "Another program is holding it. Close that one and try again."
    else:
        advice = "Check that its folder is writable and has space, or set SIZEUP_STORE elsewhere."
    return f"Cannot use the store {path}: {error}. {advice}"


def _is_disk_full(path: Path) -> bool:
    return free_bytes(path) < 100_000


def is_writable(path: Path) -> bool:
    """Returns whether this user may write to the file and its folder, where they exist."""
    return all(os.access(part, os.W_OK) for part in (path, path.parent) if os.path.exists(part))
