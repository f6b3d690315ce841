"""The workbook, changed as finance would change it and recalculated by LibreOffice."""

import io
import shutil
import subprocess
from typing import NamedTuple

import openpyxl
import pytest
from msgspec.structs import replace

from bench.compare import cost, payback
from bench.compare.assess import assess_servers
from bench.core import catalogue
from bench.core.assumptions import Assumptions, ProfileDetail
from bench.core.fleet import Fleet
from bench.core.money import Money
from bench.core.prices import Price
from bench.export.workbook import budget_workbook
from bench.stats.capacity_result import Capacity
from tests import helpers
from tests.helpers import WITH_AN_API, question_on, searched, server_of, with_values

PEAK, FACTOR, RENT = "Peak traffic (req/s)", "Peak ÷ average", "Monthly rent of a server"
SCALES = "Rented by the hour, the fleet scales"
BREAK_EVEN, PAYBACK = "Break-even (requests a day)", "Payback month (0 if it saves at once)"
BATCH_ROWS = (
    "Servers for the batch",
    "Hours on those servers",
    "Cost of the batch",
    "Meets the deadline",
)
YELLOW = "FFFFF6D5"
ODD_NAME = '=1+1 "#" {peak}'
BASE = replace(
    WITH_AN_API,
    growth_pct=7,
    spares=1,
    currency="EUR",
    card_watts=250,
    input_tokens=200,
    output_tokens=50,
)
PROFILE = replace(BASE, traffic_by="profile", hourly_requests=(0, 9000, 180_000, 64_000))
PLAIN = Assumptions(peak_rps=30, api_input_price=0.13, api_output_price=0.26)
DAILY = replace(PLAIN, traffic_by="day", requests_per_day=3_750_000)


def priced(origin="yours", **amounts):
    return {kind: Price(Money(amount, "GBP"), origin) for kind, amount in amounts.items()}


def server(name, rent, origin="yours", **fields):
    """It takes 4 of these for 30 req/s."""
    prices = priced(own=1800) | (priced(origin, monthly=rent, hourly=0.3) if rent else {})
    fields = {"input_tokens": 300, "output_tokens": 100, "card_watts": 300} | fields
    capacity = Capacity(kind="typed", value=10)
    return server_of(letter="c", name=name, capacity=capacity, prices=prices, **fields)


A, B = server("A", 150), server("B", 500)
API = with_values(
    replace(A, name="API"), prices=priced("list", input=0.1, output=0.2)
)  # £1,971 a month
LINES = {
    "A is cheaper than B by £1,400.00 a month.": [B, A],
    "A is cheaper than API by £1,371.00 a month.": [API, A],
    "API is cheaper than Dear by £1,971.00 a month.": [
        with_values(replace(API, name="Dear"), prices=priced(input=0.2, output=0.4)),
        API,
    ],
    "A, C: the same cost, £600.00 a month.": [A, B, server("C", 150)],
    "Which is cheaper is unknown. The monthly cost is unknown for C.": [A, server("C", None)],
    f"{ODD_NAME} is cheaper than A, the next cheapest, by £4.00 a month. "
    "The monthly cost is unknown for U, V.": [
        *(server(name, None) for name in "UV"),
        *(B, API, A, server("C", 150), server("D", 900), server(ODD_NAME, 149)),
    ],
}
WRONG = [
    (RENT, None),
    (RENT, 0),
    (RENT, "150 or so"),
    ("Target utilisation", 80),
    ("Spare servers", None),
    ("Spare servers", 0.5),
    ("Way to pay", None),
    ("Way to pay", "lease"),
    (PEAK, None),
    ("Capacity for the budget (req/s)", -10),
]


class Case(NamedTuple):
    candidates: list
    given: Assumptions
    typed: dict
    """By label, into the first column of figures."""

    def book(self, **options):
        data = budget_workbook("Budget", [], self.candidates, self.given)
        return openpyxl.load_workbook(io.BytesIO(data), **options)


def by_label(book):
    return {row[0]: row[1:] for row in book["Budget"].values}


@pytest.fixture(scope="module")
def changes(library):
    """Each change to the workbook, with the candidates and assumptions that it is in the app."""

    def at_peak(given, runs=None):
        runs = runs or (searched(), library["api-1-gemma-2-9b"])
        prices = [helpers.priced(x, monthly=100, hourly=0.2, own=1500) for x in ("GBP", "USD")]
        sides = assess_servers(question_on(*runs, given=given, prices=prices))
        return Case(sides, given, {PEAK: 333}), sides, given.at_peak(333)

    def assuming(given, typed, **fields):
        return Case([A, B], given, typed), [A, B], replace(given, **fields)

    owning = {
        "Growth a month (%)": ("growth_pct", 9),
        "Target utilisation": ("utilisation", 0.5),
        "Spare servers": ("spares", 2),
        "Way to pay": ("pay", "own"),
        "Write-off period (months)": ("write_off_months", 12),
        "Price of a kWh": ("electricity_price", 0),
        "Host power (W)": ("host_watts", 250),
        "Overhead (%)": ("overhead_pct", 5),
        "An idle card's power (% of busy)": ("idle_power_pct", 30),
    }
    typed = {label: value for label, (_, value) in owning.items()}
    scaling = {"pay": "hourly", "autoscale": True}
    with_cache = replace(PLAIN, api_cached_input_price=0.01)
    chat = replace(A.evidence, workload=catalogue.workloads()["conversation"])
    estimate = Capacity(kind="predicted", value=10, low=4, high=25)
    cached = with_values(replace(A, capacity=estimate), evidence=chat)
    cached_api = with_values(API, evidence=chat, prices=API.prices | priced(cached_input=0.02))
    detail = ProfileDetail(window_s=60, span_s=4 * 3600, bursts=(1, 9, 1.1, 4))
    bursty = replace(PROFILE, profile_detail=detail)
    coarse = replace(PROFILE, **scaling, profile_detail=ProfileDetail(window_s=7200, span_s=14400))
    longer, unsized = replace(A, input_tokens=900), replace(B, input_tokens=None)
    pooled = Fleet(routing="least_connections", servers=(1, 2, 8), loads=(1, 2.5, 13))
    pinned = Fleet(routing="session_affinity", servers=(1, 4, 64), loads=(1, 3.1, 55))
    fleets = [replace(cached, fleet=pooled), replace(B, fleet=pinned), server("C", 150)]
    growing = replace(bursty, **scaling)
    users = replace(BASE, traffic_by="users", users=200, user_pace_rps=0.4)
    # The example of docs/cost.md, at the spend that its API's prices come to.
    in_the_docs = replace(A, request_s=0.2)
    spending = Assumptions(peak_rps=30, api_spend=Money(1971, "GBP"))
    buying = replace(spending, pay="own")
    with_costs = {"Staff time, a month": 500, "Purchase price of a host, if it is extra": 90}
    costed = replace(buying, staff_cost=Money(500, "GBP"), host_price=Money(90, "GBP"))
    partly_owned = [
        replace(in_the_docs, replicas=3),
        with_values(replace(B, replicas=4), prices={}),
    ]
    batch = Assumptions(batch_requests=1_800_000, deadline_hours=10)
    flat_out = [replace(A, flat_out_rps=20)]
    return {
        "renting, as in the docs": (Case([in_the_docs], spending, {}), [in_the_docs], spending),
        "owning, as in the docs": (Case([in_the_docs], buying, {}), [in_the_docs], buying),
        "staff": (Case([in_the_docs], buying, with_costs), [in_the_docs], costed),
        "partly owned": (
            Case(partly_owned, buying, {"Growth a month (%)": 6}),
            partly_owned,
            replace(buying, growth_pct=6),
        ),
        "a batch": (Case(flat_out, batch, {"Deadline (hours)": 4}), [], batch),
        "users": (Case(fleets, users, {"Users at once": 900}), fleets, replace(users, users=900)),
        "fleets": (Case(fleets, BASE, {PEAK: 77}), fleets, BASE.at_peak(77)),
        "fleets that scale": (Case(fleets, growing, {PEAK: 333}), fleets, growing.at_peak(333)),
        "rent": at_peak(BASE),
        "own": at_peak(replace(BASE, pay="own")),
        "hourly": at_peak(replace(BASE, pay="hourly")),
        "scaling": assuming(replace(PLAIN, pay="hourly"), {SCALES: "yes"}, autoscale=True),
        "profile": assuming(replace(PROFILE, **scaling), {"Burst factor": 7}, burst_factor=7),
        "bursts": at_peak(replace(bursty, **scaling)),
        "days": assuming(coarse, {"Busiest hour ÷ that average": 4}, peak_factor=4),
        "cached": (
            Case([cached, cached_api], with_cache, {PEAK: 333}),
            [cached, cached_api],
            with_cache.at_peak(333),
        ),
        "unknown": at_peak(BASE, (library["api-3-llama-3-8b"], library["api-3-gemma-2-9b"])),
        "factor": assuming(PLAIN, {FACTOR: 4}, peak_factor=4),
        "daily factor": assuming(DAILY, {FACTOR: 4}, peak_factor=4),
        "daily volume": assuming(DAILY, {"Requests a day": 9e6}, requests_per_day=9e6),
        "owning": assuming(PLAIN, typed, **dict(owning.values())),
        "lengths": (
            Case([A, unsized, API], PLAIN, {"Tokens in per request": 900}),
            [longer, unsized, API],
            PLAIN,
        ),
    }


@pytest.fixture(scope="module")
def cases(changes):
    return (
        {name: case for name, (case, *_) in changes.items()}
        | {line: Case(sides, PLAIN, {}) for line, sides in LINES.items()}
        | {wrong: Case([A, B], PLAIN, dict([wrong])) for wrong in WRONG}
        | {"quote": Case([server("C", 100, "list"), A], PLAIN, {RENT: 200})}
    )


@pytest.fixture(scope="module")
def recalculated(need, cases, tmp_path_factory):
    """Every case, by one start of LibreOffice."""
    office, folder = need(shutil.which("soffice"), "LibreOffice"), tmp_path_factory.mktemp("books")
    for number, case in enumerate(cases.values()):
        book = case.book()
        cells = {row[0].value: row[1] for row in reversed(list(book["Budget"]))}
        for label, value in case.typed.items():
            assert cells[label].fill.fgColor.rgb == YELLOW
            cells[label].value = value
        book.save(folder / f"{number}.xlsx")  # which drops every stored result
    command = [office, f"-env:UserInstallation={(folder / 'profile').as_uri()}", "--headless"]
    command += ["--convert-to", "xlsx", "--outdir", folder / "out", *folder.glob("*.xlsx")]
    subprocess.run(command, check=True, capture_output=True)
    return {
        name: openpyxl.load_workbook(folder / "out" / f"{number}.xlsx", data_only=True)
        for number, name in enumerate(cases)
    }


def test_every_input_is_validated_by_the_apps_ranges():
    sheet = Case([A, B, API], DAILY, {}).book()["Budget"]
    rules = {str(rule.sqref): rule for rule in sheet.data_validations.dataValidation}
    yellow = {
        x.coordinate: row[0].value for row in sheet for x in row if x.fill.fgColor.rgb == YELLOW
    }
    assert rules.keys() == yellow.keys()
    assert all(rule.showErrorMessage and not rule.allowBlank for rule in rules.values())
    limits = {yellow[at]: (x.type, x.formula1, x.formula2) for at, x in rules.items()}
    assert limits["Target utilisation"] == ("decimal", "0.01", "1")
    assert limits[RENT] == ("decimal", "0.01", "10000000")
    assert limits["Spare servers"] == ("whole", "0", "10000")
    assert PEAK not in limits


def test_a_profile_fixes_the_peak_factor():
    sheet = Case([A], PROFILE, {}).book()["Budget"]
    (cell,) = (row[1] for row in sheet if str(row[0].value).startswith(FACTOR))
    assert (cell.data_type, cell.fill.fgColor.rgb == YELLOW) == ("f", False)


def test_the_recalculated_workbook_agrees_with_the_app(changes, cases, recalculated):
    """One test, so that one worker starts LibreOffice."""
    for name, (_, sides, given) in changes.items():
        check_figures(recalculated[name], sides, given, name)
    renting, owning, batch = (
        {label: row[0] for label, row in by_label(recalculated[name]).items()}
        for name in ("renting, as in the docs", "owning, as in the docs", "a batch")
    )
    assert (round(renting[BREAK_EVEN]), renting[PAYBACK]) == (98_630, 0)
    assert (owning["Cash up front"], owning[PAYBACK]) == (7200, 5)
    assert owning["Cash each month"] == pytest.approx(278.67, abs=0.01)
    assert PEAK not in batch
    assert [batch[label] for label in BATCH_ROWS] == [7, pytest.approx(25 / 7), 1050, "yes"]
    assert by_label(recalculated["daily factor"])["Servers"][0] == 22
    assert by_label(cases["daily factor"].book(data_only=True))["Servers"][0] == 11
    for line in LINES:
        check_line(recalculated[line], cases[line].book(data_only=True), line)
    for label, value in WRONG:
        book = recalculated[label, value]
        assert by_label(book)["Monthly cost"][0] == "unknown", label
        assert book["Budget"]["A2"].value.startswith("Which is cheaper is unknown.")
        assert book["Budget"]["A3"].value.startswith(f"{label}, in B")
    quoted = recalculated["quote"]
    assert quoted["Budget"]["A2"].value == "A is cheaper than C by £200.00 a month."
    assert next(row[1] for row in quoted["Budget"].values if row[0] == "That price is") == "assumed"


def check_figures(book, sides, given, name):
    sheet = by_label(book)
    assert not any(row[2] == 1 for row in book["Checks"].values), name
    for column, api in enumerate(side for side in sides if side.is_billed_by_token):
        by_the_token = cost.bill(api, given, given.pay).monthly
        assert sheet["Monthly cost by the token"][column] == pytest.approx(by_the_token), name
    for column, side in enumerate(side for side in sides if not side.is_billed_by_token):
        bill = cost.bill(side, given, given.pay)
        expected = {
            "Servers": bill.servers,
            "Monthly cost": bill.monthly,
            "Servers at best": bill.servers_low,
            "Servers at worst": bill.servers_high,
            "Monthly cost at best": bill.monthly_low,
            "Monthly cost at worst": bill.monthly_high,
            "Next 12 months": bill.yearly,
            "Per 1,000 requests": bill.per_1000_requests,
            "Per million tokens": bill.per_million_tokens,
            "Own": cost.bill(side, given, "own").monthly,
            "Rent by the hour": cost.bill(side, given, "hourly").monthly,
            "Hosted API": cost.api_bill(sides, given).monthly,
            "Cash up front": bill.upfront,
            "First year, in cash": payback.first_year_cash(side, given),
            "Cash each month": bill.items and bill.items.cash,
            "Write-off, with hosts and spares": bill.items and bill.items.write_off,
        }
        if bill.monthly and (price := payback.alternative_api(sides, given)):
            peak, month = (
                payback.break_even_peak(side, given, price),
                payback.payback_months(side, given, price),
            )
            expected[BREAK_EVEN] = "never" if peak is None else given.requests_a_day(peak)
            expected[PAYBACK] = "no payback" if month is None else month
        expected = {label: "unknown" if x is None else x for label, x in expected.items()}
        assert {label: sheet[label][column] for label in expected} == pytest.approx(expected), name


def check_line(book, as_exported, line):
    """A viewer that does not recalculate shows the stored results, so they must be the same."""
    assert book["Budget"]["A2"].value == line
    for sheet in as_exported:
        for cell in (cell for row in sheet for cell in row):
            found = book[sheet.title][cell.coordinate].value
            stored = None if cell.value == "" else cell.value
            assert (None if found == "" else found) == pytest.approx(stored), (line, cell)


def test_eight_candidates_print_on_one_page_across_and_no_formula_is_too_long_for_excel():
    fleet = Fleet(routing="least_connections", servers=(1, 2, 8), loads=(1, 2.5, 13))
    sides = [replace(server(name, 150), fleet=fleet) for name in "ABCDEFGH"]
    sheet = Case(sides, replace(PROFILE, pay="hourly", autoscale=True), {}).book()["Budget"]
    assert max(len(str(cell.value)) for row in sheet for cell in row) < 8192
    assert (sheet.page_setup.orientation, sheet.page_setup.fitToHeight) == ("landscape", 0)
    assert sheet.sheet_properties.pageSetUpPr.fitToPage
    last_column, last_row = sheet.print_area.rpartition(":$")[2].split("$")
    assert (last_column, sheet.cell(int(last_row), 1).value) == ("I", PAYBACK)


def test_a_control_character_in_a_name_does_not_break_the_file():
    quoted = with_values(B, prices={"monthly": Price(Money(500, "GBP"), "stated", "a\x1bsite")})
    book = Case([replace(A, name="A\x07"), quoted], PLAIN, {}).book(data_only=True)
    assert "is cheaper than B" in book["Budget"]["A2"].value
