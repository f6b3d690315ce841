"""Wraps changes to the store in a write transaction."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlite_utils import Database


@contextmanager
def writing(db: Database) -> Iterator[None]:
    """Runs the block in a write transaction, or in the transaction that is already open.

    It takes the write lock at the start, since a transaction that reads and then writes can fail
    despite the busy timeout.
    """
    if db.conn.in_transaction:
        yield
        return
    db.conn.execute("BEGIN IMMEDIATE")
    with db.conn:
        yield
