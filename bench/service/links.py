"""Creates, opens, lists and revokes share links."""

from contextlib import suppress
from datetime import datetime
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from sqlite_utils import Database

from bench.compare.link_format import read_link, write_link
from bench.compare.snapshot import Snapshot
from bench.core.document import Report
from bench.core.errors import InputError, StoreError
from bench.service import saved_inputs
from bench.service.library import Library
from bench.store import erasure, key_values, links
from bench.store.database import GARBLED
from bench.store.transaction import writing
from bench.store.upgrade import LINK_FORMAT, upgrade_link
from bench.web import urls

STILL_IN_THE_FILES = (
    "Another program is reading the store, so the erased text stays in the store's files until "
    "that program and Sizeup have closed it."
)


class SharedLink(NamedTuple):
    """A share link, as the list of links shows it."""

    id: str
    title: str
    """It is empty once the link is revoked."""
    created_at: datetime
    revoked: bool
    url: str
    models: tuple[str, ...]
    """The names on the report's cards. A revoked link has none."""


def _models(snapshot: Snapshot) -> tuple[str, ...]:
    return tuple(card.name for card in snapshot.report.cards)


def add_link(db: Database, snapshot: Snapshot) -> str:
    """Stores a snapshot as a link, and returns the link's id."""
    title, models = snapshot.report.title, _models(snapshot)
    return links.add_document(
        db, title, snapshot.created_at, models, write_link(snapshot, LINK_FORMAT)
    )


def load_link(db: Database, link_id: str) -> Snapshot:
    """Loads a link's snapshot, upgrading it if an earlier release stored it."""
    return read_link(upgrade_link(links.load_document(db, link_id)))


def id_in(link: str) -> str:
    """Returns a link's id, given its address or the id itself."""
    return link.rpartition("link=")[2].partition("&")[0]


def share(library: Library, snapshot: Snapshot) -> SharedLink:
    with library.open() as db:
        link_id = add_link(db, snapshot)
        url = urls.link_url(urls.base_url(db), link_id)
    return SharedLink(
        link_id, snapshot.report.title, snapshot.created_at, False, url, _models(snapshot)
    )


def list_shared(library: Library) -> list[SharedLink]:
    """Lists all links, newest first."""
    with library.open() as db:
        base, stored, models = urls.base_url(db), links.list_links(db), links.models_by_link(db)
    return [SharedLink(*link, urls.link_url(base, link.id), models[link.id]) for link in stored]


def open_link(library: Library, link_id: str) -> Snapshot:
    """Returns a link's snapshot. The store is checked each time, so revoking acts at once."""
    with library.open() as db:
        links.check_link(db, link_id)
        return library.remember(("link", link_id), lambda: load_link(db, link_id))


def revoke(library: Library, link_id: str) -> None:
    """Erases all of a link but its id and date, and the Share tab's draft of its text."""
    with library.open() as db:
        with writing(db):
            with suppress(InputError, *GARBLED):  # it is unknown, revoked or damaged
                _erase_drafts(library, db, load_link(db, link_id).report)
            links.revoke_link(db, link_id)
            erasure.outdate_caches(db)
        if not erasure.wipe_free_space(db):
            raise StoreError(f"The link has been revoked. {STILL_IN_THE_FILES}")


def _erase_drafts(library: Library, db: Database, report: Report) -> None:
    if report.note:
        for digest in (x for x in erasure.list_uploads(db) if x.startswith("note-")):
            if (erasure.read_upload(db, digest, str) or "").strip() in report.note.points:
                erasure.erase_upload(db, digest)
    if awaited := saved_inputs.awaited(library):
        job_id, address = awaited
        query = dict(parse_qsl(address))
        if query.pop("title", "").strip() == report.title:
            saved_inputs.await_job(library, job_id, urlencode(query))


def served_at(library: Library, base_url: str) -> None:
    """Records the app's address, so that links made on the command line can point to it."""
    with library.open() as db:
        key_values.remember_base_url(db, base_url)
