import csv
import io
import zlib
from datetime import UTC, datetime

import openpyxl
import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

import sizeup
from bench.compare import cost
from bench.compare.examples import EXAMPLES, START
from bench.compare.snapshot import freeze
from bench.core.errors import InputError
from bench.core.run import run_id
from bench.core.setups import Setup
from bench.core.workload import Message, Prompt
from bench.export.downloads import DOWNLOADS
from bench.export.text import to_csv, to_markdown
from bench.export.workbook import to_workbook
from bench.formats.query import from_query, to_query
from bench.service.links import add_link, load_link
from bench.store import runs
from bench.ui.sharing import as_copy
from tests.helpers import example_question, fully_priced, question_on, reported, searched

PAIR = ("api-1-mistral-7b", "api-1-gemma-2-9b")
HOSTILE = '=HYPERLINK("x") <img src=x> ![a](http://b) $5 | $6 5~9 *x*'


@pytest.fixture
def landing(library):
    return fully_priced(library[PAIR[0]], library[PAIR[1]])


def test_a_link_outlives_its_runs_and_the_code_that_made_it(db, monkeypatch):
    run = searched()
    runs.add_run(db, run)
    snapshot = freeze(fully_priced(run, searched(4, model="four")))
    link_id = add_link(db, snapshot)
    with db.conn:
        db.execute("DELETE FROM runs")
    monkeypatch.setattr(cost, "servers_for", lambda *_: 999)
    assert load_link(db, link_id) == snapshot


def test_a_link_writes_out_every_assumption_so_that_no_default_can_move_it(db, landing):
    add_link(db, freeze(landing))
    stored = zlib.decompress(db.execute("SELECT snapshot FROM links").fetchone()[0]).decode()
    assert all(f'"{name}":' in stored for name in (*START.__struct_fields__, "max_failure_rate"))


def test_links_are_made_listed_exported_and_revoked_from_the_command_line(
    cli, db, monkeypatch, tmp_path
):
    local = cli("compare", *PAIR, "--share", "--json")
    assert local.json["url"].startswith("http://localhost:8501/report?link=")
    assert "works only on this machine" in local.err
    monkeypatch.setenv("SIZEUP_PUBLIC_URL", "https://sizeup.example/")
    public = cli("compare", *PAIR, "--share", "--json")
    url = public.json["url"]
    assert (url.startswith("https://sizeup.example/report?link="), public.err) == (True, "")
    assert cli("links", url, "--export", tmp_path / "r.md").status == 0
    assert "Choose Mistral 7B." in (tmp_path / "r.md").read_text()
    cli("links", url, "--revoke")
    assert [link["revoked"] for link in cli("links", "--json").json] == [True, False]
    with pytest.raises(InputError, match="revoked"):
        load_link(db, url.partition("=")[2])
    with pytest.raises(InputError, match="no such link"):
        load_link(db, "' OR 1=1 --")


def test_the_list_of_links_gives_models_and_time_without_opening_a_link(cli, db, landing):
    made = datetime(2026, 3, 4, 15, 6, tzinfo=UTC)
    link_id = add_link(db, replace(freeze(landing, "For finance"), created_at=made))
    with db.conn:
        db.execute("UPDATE links SET snapshot = x'00'")
    assert sizeup.Store().links()[0].models == ("Mistral 7B", "Gemma 2 9B")
    assert cli("links", "--json").json[0]["models"] == ["Mistral 7B", "Gemma 2 9B"]
    row = cli("links").out.splitlines()[1]
    assert row.startswith("2026-03-04 15:06")
    assert row.endswith("For finance  Mistral 7B, Gemma 2 9B")
    assert cli("links", link_id, "--revoke", "--json").json[0]["models"] == []


@pytest.mark.parametrize("suffix", DOWNLOADS)
def test_the_vendor_caveat_follows_the_figures_into_every_export(cli, tmp_path, suffix):
    path = tmp_path / f"report{suffix}"
    assert cli("compare", *PAIR, "--peak-rps", 50, "--price", 100, "--export", path).status == 0
    text = (
        str(list(openpyxl.load_workbook(path).active.values))
        if suffix == ".xlsx"
        else path.read_text()
    )
    assert "s article claims" in text


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_example_exports_in_every_format(library, name):
    snapshot = freeze(example_question(library, name))
    assert snapshot.report.charts
    assert all(download.write(snapshot) for download in DOWNLOADS.values())


def test_users_text_stays_text_in_every_export():
    snapshot = freeze(
        fully_priced(reported(HOSTILE, 20, p99=9), reported("b", 9, p99=9)), HOSTILE, HOSTILE
    )
    rendered = (
        MarkdownIt("commonmark")
        .enable(["table", "strikethrough"])
        .render(to_markdown(snapshot).decode())
    )
    assert not any(tag in rendered for tag in ("<img", "<a ", "<em>", "<s>"))
    assert "<img src=x>" not in DOWNLOADS[".html"].write(snapshot).decode()
    row = next(csv.DictReader(io.StringIO(to_csv(snapshot).decode("utf-8-sig"))))
    assert row["model"] == f"'{HOSTILE}"
    cells = [
        c for line in openpyxl.load_workbook(io.BytesIO(to_workbook(snapshot))).active for c in line
    ]
    assert {cell.data_type for cell in cells if "HYPERLINK" in str(cell.value)} == {"s"}


def test_folders_addresses_and_prompts_stay_out_unless_prompts_are_chosen(db):
    setup = Setup(
        checkpoint="/srv/private/m",
        command=("vllm", "/srv/private/m"),
        endpoint="http://private.lan",
    )
    scenario = fully_priced(replace(searched(), model="/srv/private/m", setup=setup), searched())
    add_link(db, freeze(scenario))
    assert b"private" not in zlib.decompress(db.execute("SELECT snapshot FROM links").fetchone()[0])
    chosen = freeze(scenario, prompts=(Prompt((Message("user", "my prompt"),)),))
    assert b"my prompt" in to_markdown(chosen)


def test_a_copy_that_went_back_to_peak_traffic_keeps_it_on_reload():
    edited = replace(START, requests_per_day=5_000_000)
    assert from_query(to_query(edited, START), START) == (edited, [])


def test_assumptions_survive_the_address_bar_and_bad_ones_are_named():
    given = replace(
        START,
        peak_rps=12.5,
        requests_per_day=None,
        spares=2,
        permissive_only=True,
        pay="own",
        currency="EUR",
    )
    assert from_query(to_query(given, START), START) == (given, [])
    kept, problems = from_query({"peak_rps": "-1", "spares": "x", "utilisation": "0.5"}, START)
    assert (kept, len(problems)) == (replace(START, utilisation=0.5), 2)


@pytest.mark.parametrize(
    ("paths", "title"),
    [
        (("clients/secret/llama", "C:\\secret\\m2"), "llama vs m2"),
        (("/secret/awq/model", "/secret/fp16/model"), "awq/model vs fp16/model"),
        (("/secret/hub/models--org--m/snapshots/abc", "org/n"), "org/m vs org/n"),
    ],
)
def test_any_kind_of_path_is_cut_to_a_name_that_still_tells_the_sides_apart(paths, title):
    runs = (replace(reported(path, 5), id=run_id(path, "1")) for path in paths)
    snapshot = freeze(question_on(*runs))
    assert snapshot.report.title == title
    assert b"secret" not in to_markdown(snapshot)


def test_a_readers_copy_keeps_the_note(landing):
    copy = as_copy(
        freeze(landing, note="Prices exclude VAT"), landing.assuming(landing.assumptions.at_peak(9))
    )
    assert b"Prices exclude VAT" in to_markdown(copy)
