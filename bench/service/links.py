"""Sharing a frozen decision."""

from datetime import datetime
from typing import NamedTuple

from bench.report.snapshot import Snapshot, read_snapshot
from bench.run import to_json
from bench.service.library import Library
from bench.store import Database, links, notes
from bench.web import urls


class Shared(NamedTuple):
    id: str
    title: str
    created_at: datetime
    revoked: bool
    url: str
    models: tuple[str, ...]
    """The names on the report's cards. A revoked link has none."""


def _models(snapshot: Snapshot) -> tuple[str, ...]:
    return tuple(card.name for card in snapshot.report.cards)


def add_link(db: Database, snapshot: Snapshot) -> str:
    title, models = snapshot.report.title, _models(snapshot)
    return links.add_document(db, title, snapshot.created_at, models, to_json(snapshot))


def load_link(db: Database, link_id: str) -> Snapshot:
    return read_snapshot(links.load_document(db, link_id))


def id_in(link: str) -> str:
    """Of a link's address, or of its id alone."""
    return link.rpartition("link=")[2].partition("&")[0]


def share(library: Library, snapshot: Snapshot) -> Shared:
    with library.open() as db:
        link_id = add_link(db, snapshot)
        url = urls.link_url(urls.base_url(db), link_id)
    return Shared(
        link_id, snapshot.report.title, snapshot.created_at, False, url, _models(snapshot)
    )


def shared(library: Library) -> list[Shared]:
    """Newest first."""
    with library.open() as db:
        base, found, models = urls.base_url(db), links.list_links(db), links.models_by_link(db)
    return [Shared(*link, urls.link_url(base, link.id), models[link.id]) for link in found]


def open_link(library: Library, link_id: str) -> Snapshot:
    """Checked against the store every time, so that a revoked link stops at once."""
    with library.open() as db:
        links.check_link(db, link_id)
        return library.remember(("link", link_id), lambda: load_link(db, link_id))


def revoke(library: Library, link_id: str) -> None:
    with library.open() as db:
        links.revoke_link(db, link_id)


def served_at(library: Library, base_url: str) -> None:
    """Where the app has started, for the links that the command line makes."""
    with library.open() as db:
        notes.remember_base_url(db, base_url)
