"""Shows the Budget page: servers and cost, from the evidence or from a typed-in capacity."""

from functools import partial

import streamlit as st

from bench.compare import capacity_wording
from bench.compare.assess import assess_servers
from bench.compare.caveats import accuracy_caveats
from bench.compare.decision import MOST_MAIN_NOTES, decide
from bench.compare.notes import CapacityTypedIn
from bench.compare.report import budget, cost_charts
from bench.compare.report.batch import batch_section, batch_sentence
from bench.compare.report.comparison import OTHER_NOTES_TITLE
from bench.compare.report.itemised import items_section
from bench.compare.report.price_sources import price_note
from bench.compare.users import unit_name
from bench.compare.verdict_reasons import why_ruled_out
from bench.core.assumptions import FIRST_TWO_LETTERS, PAYMENT_METHODS
from bench.core.candidate_names import names_of
from bench.core.document import Section
from bench.core.note import texts
from bench.export.downloads import DOWNLOADS
from bench.export.workbook import budget_workbook
from bench.service.pricing import with_typed_capacities
from bench.ui import controls, extras, fields, missing, nav, prices, sharing, show, tabs
from bench.ui.question_bar import question_bar
from bench.ui.share_form import share_form

workspace = nav.begin(nav.BUDGET)
draft = workspace.draft
with st.container(gap="xsmall"):
    question_bar(workspace)
left, right = st.columns([8, 4], gap="medium")
with left, st.spinner("Estimating"):
    question = workspace.question()

assumptions = question.assumptions
decision, shared = None, question
ruled_out: list[str] = []
if assumptions.capacity_from == "typed":
    shared = with_typed_capacities(question, workspace.typed_capacities)
    candidates = assess_servers(shared)
    caveats = texts([CapacityTypedIn(), *accuracy_caveats(candidates, "")])
    main_notes = caveats[:MOST_MAIN_NOTES]
    why_no_budget = "Type the capacity of one server, or take it from the evidence."
elif not workspace.missing():
    decision = decide(question)
    candidates = list(decision.assessments)
    ruled_out = [why_ruled_out(candidate) for candidate in candidates if candidate.ruled_out]
    caveats = texts(decision.notes)
    main_notes = texts(decision.main_notes)
else:
    candidates, caveats = [], []
    why_no_budget = "You can benchmark a model on the Compare page, or type in its capacity here."
price_targets = prices.hardware_targets(candidates)

with right, st.container(gap="xsmall"):
    origins = {"runs": "Benchmarks or estimates", "typed": "Figures that I type in"}
    with st.container(horizontal=True, wrap=False):
        fields.assumption_select(draft, "capacity_from", "Capacity comes from", origins)
        with st.container(width=110):
            controls.currency(draft)
    if assumptions.capacity_from == "typed":
        for index, name in enumerate(names_of(question.evidence)[: len(FIRST_TWO_LETTERS)]):
            fields.number_box(
                draft,
                f"capacity_{FIRST_TWO_LETTERS[index]}",
                f"Capacity of {show.escape_label(name)} ({unit_name(assumptions)})",
                workspace.typed_capacities.get(index),
                partial(workspace.set_typed_capacity, index),
                help=capacity_wording.USERS_HELP
                if assumptions.counts_users
                else budget.CAPACITY_HELP,
            )
    controls.traffic(draft, workspace.has_sessions)
    controls.fleet(draft)
    controls.way_to_pay(draft)
    controls.staff_cost(draft)
    prices.server_prices(draft, price_targets)
with left, st.container(gap="xsmall"):
    if not candidates:
        show.line("No budget yet.", "headline")
        if assumptions.capacity_from != "typed":
            missing.explain(workspace)
        show.line(why_no_budget, "reason")
        st.stop()
    show.line("Budget", "headline")
    if assumptions.batch_requests:
        show.line(batch_sentence(candidates, assumptions), "reason")
    if assumptions.peak or ruled_out or not assumptions.batch_requests:
        sentences = [budget.budget_sentence(candidates, assumptions), *ruled_out]
        show.line(" ".join(sentences), "reason")
    cards = budget.budget_cards(candidates, assumptions)
    show.cards(budget.with_their_sources(cards, decision) if decision else cards)
    if limits := capacity_wording.what_limits(candidates):
        show.line(limits)
    if sources := price_note(candidates, assumptions):
        show.line(sources)
    if main_notes:
        show.note("\n".join(main_notes), "warning")
    growth_chart = (
        cost_charts.months_ahead(candidates, assumptions) if assumptions.growth_pct else None
    )
    staircase = cost_charts.staircase(candidates, assumptions)
    show.charts([staircase, growth_chart], "budget", across=2 if growth_chart else 1)
    if growth_chart:
        fields.assumption_slider(draft, "months", "Months ahead", range(6, 61, 6))
    title = " vs ".join(candidate.name for candidate in candidates)
    workbook = partial(budget_workbook, title, [*ruled_out, *caveats], candidates, assumptions)
    excel = ("sizeup-budget.xlsx", DOWNLOADS[".xlsx"].mime, workbook)
    sharing.downloads("Download the budget", {"Excel workbook": excel})

offered_tabs = [tabs.WAYS_TO_PAY, tabs.BATCH, tabs.DETAILS, tabs.SHARE]
open_tab, tab_body = extras.tab_bar(workspace, tabs.BUDGET_PARAMETER, offered_tabs)
with tab_body:
    if open_tab == tabs.WAYS_TO_PAY:
        show.sections([budget.ways_section(candidates, assumptions)])
        show.line("Enter your own prices below. Each is saved for its hardware.")
        rent, own, api = st.columns(3, border=True)
        # The chosen way to pay already has its price boxes at the top of the page.
        targets_by_way = {
            way: [] if way == assumptions.pay else price_targets for way in PAYMENT_METHODS
        }
        with rent:
            show.line("Rent", "title")
            prices.server_prices(draft, targets_by_way["monthly"], "monthly")
            prices.server_prices(draft, targets_by_way["hourly"], "hourly")
            prices.candidate_prices(draft, candidates)
        with own:
            show.line("Own", "title")
            prices.server_prices(draft, targets_by_way["own"], "own")
            controls.ownership(draft)
        with api:
            show.line("Hosted API", "title")
            controls.api_spend(draft)
            prices.hosted_api_prices(draft, assumptions)
            controls.request_lengths(draft)
    elif open_tab == tabs.BATCH:
        answer, inputs = st.columns([8, 4], gap="medium")
        with inputs:
            controls.batch(draft)
        with answer:
            show.sections([batch_section(candidates, assumptions)])
            if not assumptions.batch_requests:
                show.note("Give the requests in a batch to see how long it takes, and its cost.")
    elif open_tab == tabs.SHARE:
        share_form(workspace, shared, title)
    else:
        other_notes = [text for text in caveats if text not in main_notes]
        show.sections(
            [
                Section(title=OTHER_NOTES_TITLE, points=other_notes) if other_notes else None,
                budget.cost_section(candidates, assumptions),
                items_section(candidates, assumptions),
                budget.assumptions_section(candidates, assumptions),
            ]
        )
        with st.container(width=360):
            controls.exchange_rates(draft)
