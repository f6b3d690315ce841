"""Stores share links. Each is a compressed document that depends on nothing else in the store."""

import secrets
import zlib
from datetime import datetime
from typing import NamedTuple

from sqlite_utils import Database

from bench.core.errors import InputError
from bench.core.run import from_json, to_json
from bench.store.transaction import writing

ID_CHARACTERS = "abcdefghijkmnpqrstuvwxyz23456789"
ID_LENGTH = 20  # 100 bits


class Link(NamedTuple):
    id: str
    title: str
    created_at: datetime
    revoked: bool


def add_document(
    db: Database, title: str, created_at: datetime, models: tuple[str, ...], document: str
) -> str:
    """Stores a link's document under a new random id, and returns that id."""
    link_id = "".join(secrets.choice(ID_CHARACTERS) for _ in range(ID_LENGTH))
    packed = zlib.compress(document.encode())
    with writing(db):
        db.execute(
            "INSERT INTO links (id, title, created_at, models, snapshot) VALUES (?, ?, ?, ?, ?)",
            [link_id, title, created_at.isoformat(), to_json(models), packed],
        )
    return link_id


def check_link(db: Database, link_id: str) -> None:
    """Raises an `InputError` if the link does not exist or has been revoked."""
    row = db.execute("SELECT snapshot IS NULL FROM links WHERE id = ?", [link_id]).fetchone()
    if row is None:
        raise InputError("There is no such link. Check that it was copied whole.")
    if row[0]:
        raise InputError("This link has been revoked. Ask whoever sent it for a new one.")


def load_document(db: Database, link_id: str) -> bytes:
    """Returns a link's JSON as it was stored, which may be in an older format."""
    check_link(db, link_id)
    (packed,) = db.execute("SELECT snapshot FROM links WHERE id = ?", [link_id]).fetchone()
    return zlib.decompress(packed)


def list_links(db: Database) -> list[Link]:
    """Returns every link, newest first, including the revoked ones."""
    rows = db.execute(
        "SELECT id, title, created_at, snapshot IS NULL FROM links ORDER BY rowid DESC"
    )
    return [
        Link(link_id, title, datetime.fromisoformat(created_at), bool(revoked))
        for link_id, title, created_at, revoked in rows
    ]


def models_by_link(db: Database) -> dict[str, tuple[str, ...]]:
    """Returns the names of the models in each link, without opening any link's document."""
    rows = db.execute("SELECT id, models FROM links")
    return {link_id: from_json(models, tuple[str, ...]) for link_id, models in rows}


def revoke_link(db: Database, link_id: str) -> None:
    """Erases a link's document and title. Its id stays, so that readers learn it was revoked."""
    erase = "UPDATE links SET snapshot = NULL, title = '', models = '[]' WHERE id = ?"
    with writing(db):
        if not db.execute(erase, [link_id]).rowcount:
            raise InputError(f"There is no link {link_id[:40]!r}. `sizeup links` lists them.")
