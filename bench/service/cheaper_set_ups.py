"""Searches for a card or a model that would carry observed traffic for less."""

from bench.compare.decision import Decision
from bench.core import catalogue
from bench.core.setups import EngineSettings
from bench.plan.options import PlanOption
from bench.service.library import Library
from bench.service.plans import PlanSearch, find_plan

SIMILAR_SIZE = (0.8, 2.0)
"""The other models to try, as multiples of the parameters. A smaller one is nearly always cheaper,
and says nothing without a score."""
WORTH_A_MOVE = 0.9
"""The most that another set-up may cost, as a share of the observed one's first year."""


def cheaper_than(library: Library, decision: Decision) -> list[PlanOption] | None:
    """Returns the cheapest card for the same model, and then any similar one that beats that.

    It returns None if the model is not in the catalogue, or its own servers have no price.
    """
    (own,), assumptions = decision.assessments, decision.question.assumptions
    model, to_beat = catalogue.find_model(own.evidence.model), own.bill.yearly
    if model is None or not to_beat:
        return None
    least, most = (share * model.parameters for share in SIMILAR_SIZE)
    rivals = (x for x in catalogue.models().values() if least <= x.parameters <= most)
    # The precision is kept, since another would change the answers.
    precision = own.evidence.setup.settings.precision or "16-bit"
    searches = (
        ((model.name,), EngineSettings(precision=precision if model.runs_in(precision) else None)),
        (tuple(x.name for x in rivals), EngineSettings()),
    )
    cheaper = []
    for models, settings in searches:
        search = PlanSearch(own.evidence.workload, assumptions, models=models, settings=settings)
        for option in find_plan(library, search._replace(pay=assumptions.pay)).options[:1]:
            if option.yearly <= WORTH_A_MOVE * to_beat:
                cheaper.append(option)
                to_beat = option.yearly
    return cheaper
