"""Servers and money, from the evidence or from a typed-in capacity."""

from functools import partial

import streamlit as st

from bench.compare.caveats import accuracy_caveats, price_caveats
from bench.compare.decision import decide
from bench.compare.notes import CapacityTypedIn
from bench.compare.report import budget, cost_charts
from bench.compare.report.batch import batch_section, batch_sentence
from bench.compare.report.evidence_wording import why_no_evidence
from bench.compare.verdict_reasons import why_ruled_out
from bench.core.assumptions import SIDES, WAYS
from bench.core.candidate_names import names_of
from bench.core.note import texts
from bench.export.downloads import DOWNLOADS
from bench.export.workbook import budget_workbook
from bench.service.pricing import with_typed_capacities
from bench.ui import controls, extras, fields, nav, prices, sharing, show, tabs
from bench.ui.question_bar import question_bar

space = nav.begin(nav.BUDGET)
draft = space.draft
with st.container(gap="xsmall"):
    question_bar(space)
left, right = st.columns([8, 4], gap="medium")
with left, st.spinner("Estimating"):
    question = space.question()

given = question.assumptions
if given.capacity_from == "typed":
    sides = with_typed_capacities(question, space.typed_capacities)
    caveats = texts([CapacityTypedIn(), *price_caveats(sides, given), *accuracy_caveats(sides, "")])
    missing = "Type the capacity of one server, or take it from the evidence."
elif not space.missing():
    decision = decide(question)
    sides = list(decision.assessments)
    misses = [why_ruled_out(each) for each in sides if each.ruled_out]
    caveats = [*misses, *texts(decision.caveats)]
else:
    lacks = " ".join(map(why_no_evidence, space.missing()))
    sides, caveats = [], []
    missing = f"{lacks} Benchmark it on the Compare page, or type its capacity."
things = prices.hardware_of(sides)

with right, st.container(gap="xsmall"):
    origins = {"runs": "The evidence", "typed": "Figures that I type in"}
    with st.container(horizontal=True, wrap=False):
        fields.choice(draft, "capacity_from", "Capacity comes from", origins)
        with st.container(width=110):
            controls.currency(draft)
    if given.capacity_from == "typed":
        for index, name in enumerate(names_of(question.evidence)[: len(SIDES)]):
            fields.value_box(
                draft,
                f"capacity_{SIDES[index]}",
                f"Capacity of {show.plain(name)} (req/s)",
                space.typed_capacities.get(index),
                partial(space.type_capacity, index),
                help=budget.CAPACITY_HELP,
            )
    controls.traffic(draft)
    controls.fleet(draft)
    controls.way_to_pay(draft)
    prices.servers(draft, things)
with left, st.container(gap="xsmall"):
    if not sides:
        show.line("No budget yet.", "headline")
        show.line(missing, "reason")
        st.stop()
    show.line("Budget", "headline")
    if given.batch_requests:
        show.line(batch_sentence(sides, given), "reason")
    show.line(budget.budget_sentence(sides, given), "reason")
    show.cards(budget.budget_cards(sides, given))
    if caveats:
        show.note("\n".join(caveats), "warning")
    ahead = cost_charts.months_ahead(sides, given) if given.growth_pct else None
    show.charts([cost_charts.staircase(sides, given), ahead], "budget", across=1 + bool(ahead))
    if ahead:
        fields.slider(draft, "months", "Months ahead", range(6, 61, 6))
    title = " vs ".join(side.name for side in sides)
    workbook = partial(budget_workbook, title, caveats, sides, given)
    excel = ("sizeup-budget.xlsx", DOWNLOADS[".xlsx"].mime, workbook)
    sharing.downloads("Download the budget", {"Excel workbook": excel})

offered_tabs = [tabs.WAYS_TO_PAY, tabs.BATCH, tabs.DETAILS]
open_tab, tab_body = extras.tab_bar(space, tabs.BUDGET_PARAMETER, offered_tabs)
with tab_body:
    if open_tab == tabs.WAYS_TO_PAY:
        show.sections([budget.ways_section(sides, given)])
        show.line("Enter your quotes for the other ways below. Each is kept for its hardware.")
        rent, own, api = st.columns(3, border=True)
        others = {way: [] if way == given.pay else things for way in WAYS}
        with rent:
            show.line("Rent", "title")
            prices.servers(draft, others["monthly"], "monthly")
            prices.servers(draft, others["hourly"], "hourly")
            prices.overrides(draft, sides)
        with own:
            show.line("Own", "title")
            prices.servers(draft, others["own"], "own")
            controls.ownership(draft)
        with api:
            show.line("Hosted API", "title")
            prices.hosted_api(draft, given)
            controls.request_lengths(draft)
    elif open_tab == tabs.BATCH:
        answer, inputs = st.columns([8, 4], gap="medium")
        with inputs:
            controls.batch(draft)
        with answer:
            show.sections([batch_section(sides, given)])
            if not given.batch_requests:
                show.note("Give the requests in a batch to see how long it takes, and its cost.")
    else:
        show.sections([budget.cost_section(sides, given), budget.assumptions_section(sides, given)])
        with st.container(width=360):
            controls.exchange_rates(draft)
