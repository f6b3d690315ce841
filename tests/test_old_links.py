"""A reader's copy of an old link is worked out again, and must give the release's own figures.

Links of formats 1 and 2 hold prices and quality scores by position, as `price_a` and `quality_b`.
Each release's priced-links.json.xz holds rows of its `links` table, which that release made with
`sizeup compare api-1-mistral-7b api-1-gemma-2-9b --peak-rps 100 --share` and the options below.
"""

import gzip
import json
import lzma
import re
import sqlite3
import zlib
from contextlib import closing

import pytest

from bench.compare.link_format import read_link
from bench.store.upgrade import upgrade_link
from tests.pages import read_page, serving
from tests.releases.make import FOLDER

MISTRAL, GEMMA = "Mistral 7B", "Gemma 2 9B"
# For each link: its winner, then each candidate's servers, server price and monthly bill.
IN_BOTH_RELEASES = {
    # --price 300 --price-b 120
    "monthly": (GEMMA, [("6", "£300", "£1,800"), ("8", "£120", "£960")]),
    # price_a=260, currency_a=USD, price_b=115, currency_b=EUR
    "currencies": (GEMMA, [("6", "£200", "£1,200"), ("8", "£100", "£800")]),
    # --price 300 --currency USD
    "dollars": (MISTRAL, [("6", "$300", "$1,800"), ("8", "$300", "$2,400")]),
    # pay=hourly, hourly_price_a=0.5, hourly_price_b=0.25, currency_b=USD
    "hourly": (GEMMA, [("6", "£365", "£1,278"), ("8", "£140", "£632")]),
    # pay=own, purchase_a=3600, purchase_b=720
    "owned": (GEMMA, [("6", "£219", "£1,311"), ("8", "£123", "£980")]),
    # --price 100 --priority quality, quality_a=60, quality_b=75
    "quality": (GEMMA, [("6", "£100", "£600"), ("8", "£100", "£800")]),
    # --price 100, quality_a=60, quality_b=75, min_quality=70
    "minimum-quality": (GEMMA, [("6", "£100", "£600"), ("8", "£100", "£800")]),
}
EXPECTED = {
    "0.1.0": {
        **IN_BOTH_RELEASES,
        # The link itself shows 8 servers for the first. Its capacity is estimated afresh from its
        # requests, and the estimator has given 7 since 0.2.0. The second is an estimate, which a
        # copy budgets at its central figure, where the link itself shows 8.
        "in-the-store": (None, [("7", "£100", "£700"), ("7", "£100", "£700")]),
    },
    "0.2.0": {
        **IN_BOTH_RELEASES,
        # api-3-llama-3-8b as a third, with --price 100, price_b=50, currency_b=USD
        "three": (GEMMA, [("6", "£100", "£600"), ("8", "£38.46", "£308"), ("6", "£100", "£600")]),
        "in-the-store": (
            None,
            [
                ("8", "£100", "£800"),
                ("8", "£100", "£800"),  # an estimate, at its central figure; the link shows 10
                ("3", "£100", "£300"),
                ("none", None, "unknown"),
            ],
        ),
    },
}


def write_store(release, store):
    """Writes the release's store with its priced links added. Returns each link's id by name."""
    folder = FOLDER / release
    store.write_bytes(gzip.decompress((folder / "store.sqlite.gz").read_bytes()))
    rows = json.loads(lzma.decompress((folder / "priced-links.json.xz").read_bytes()))
    with closing(sqlite3.connect(store)) as connection, connection:
        (own,) = connection.execute("SELECT id FROM links WHERE snapshot IS NOT NULL").fetchone()
        for row in rows.values():
            connection.execute(
                f"INSERT INTO links ({', '.join(row)}) VALUES (:{', :'.join(row)})",
                row | {"snapshot": zlib.compress(row["snapshot"].encode())},
            )
    return {name: row["id"] for name, row in rows.items()} | {"in-the-store": own}


@pytest.fixture(scope="module", params=EXPECTED)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def copy_of(release, tmp_path_factory):
    """Opens a reader's copy of a link with some changes, and returns its winner and figures."""
    store = tmp_path_factory.mktemp("links") / "store.sqlite"
    link_ids = write_store(release, store)

    def open_copy(name, **changes):
        page = read_page(app, "report", link=link_ids[name], **changes)
        assert "Copy of" in page.text
        prices = dict(re.findall(r"One server for (.*?) costs (\S+) a month", page.text))
        winner = next((card.name for card in page.cards if card.is_recommended), None)
        return winner, [
            (card.figures["Servers"], prices.get(card.name), card.figures["Monthly cost"])
            for card in page.cards
        ]

    with serving(store) as app:
        yield open_copy


def test_a_copy_gives_the_releases_figures(release, copy_of):
    # The months ahead bear on none of these figures, but any change makes a copy.
    recomputed = {name: copy_of(name, months=13) for name in EXPECTED[release]}
    assert recomputed == EXPECTED[release]


def test_spare_servers_are_billed_at_the_links_prices(copy_of):
    expected = [("8", "£200", "£1,600"), ("10", "£100", "£1,000")]
    assert copy_of("currencies", spares=2) == (GEMMA, expected)


def test_a_price_in_a_copys_address_replaces_the_links(copy_of):
    expected = [("6", "£50", "£300"), ("8", "£120", "£960")]
    assert copy_of("monthly", price_a=50) == (MISTRAL, expected)


def test_showing_another_currency_converts_the_links_prices(copy_of):
    expected = [("6", "$390", "$2,340"), ("8", "$156", "$1,248")]
    assert copy_of("monthly", currency="USD") == (GEMMA, expected)


@pytest.mark.parametrize("release", EXPECTED)
def test_the_authors_note_in_an_old_link_stays_apart_from_its_sections(release):
    rows = json.loads(lzma.decompress((FOLDER / release / "priced-links.json.xz").read_bytes()))
    link = json.loads(rows["monthly"]["snapshot"])
    sections = list(link["report"]["sections"])
    link["report"]["sections"].insert(0, {"title": "Note", "points": ["Prices exclude VAT"]})
    report = read_link(upgrade_link(json.dumps(link).encode())).report
    assert report.note.points == ["Prices exclude VAT"]
    assert [each.title for each in report.sections] == [each["title"] for each in sections]
