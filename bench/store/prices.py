"""Stores the prices and quality scores that the user has entered."""

from sqlite_utils import Database

from bench.core.prices import Price, PriceBook, PriceKind, Prices
from bench.core.run import from_json, to_json
from bench.store.transaction import writing


def load_book(db: Database) -> PriceBook:
    """Returns all the saved prices and scores."""
    prices: dict[str, Prices] = {}
    for thing, kind, document in db.execute("SELECT thing, kind, document FROM prices ORDER BY 1"):
        prices.setdefault(thing, {})[kind] = from_json(document, Price)
    return PriceBook(
        prices, dict(db.execute("SELECT thing, score FROM scores ORDER BY 1").fetchall())
    )


def save_price(db: Database, thing: str, kind: PriceKind, price: Price | None) -> None:
    """Saves one kind of price for `thing`, or deletes it if `price` is None."""
    with writing(db):
        db.execute("DELETE FROM prices WHERE thing = ? AND kind = ?", [thing, kind])
        if price:
            db.execute("INSERT INTO prices VALUES (?, ?, ?)", [thing, kind, to_json(price)])


def save_score(db: Database, thing: str, score: float | None) -> None:
    """Saves a quality score for `thing`, or deletes it if `score` is None."""
    with writing(db):
        db.execute("DELETE FROM scores WHERE thing = ?", [thing])
        if score is not None:
            db.execute("INSERT INTO scores VALUES (?, ?)", [thing, score])
