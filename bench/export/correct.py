"""The workbook's rows on accuracy, whose formulas mirror `decide.correct_cost`."""

from collections.abc import Sequence

from bench.assumptions import Assumptions
from bench.decide import accuracy_words as words
from bench.decide.assessment import Assessment
from bench.decide.correct_cost import per_1000_correct
from bench.export.cells import Sheet
from bench.prices import Range
from bench.stats.accuracy import accuracy

ITEMS = Range("Items", 0, 1_000_000_000)
_ACCURACY = {
    "accuracy": ("Accuracy (%)", "IF({right}>{marked},NA(),100*{right}/{marked})"),
    "least": (
        "Low end of its 95% interval",
        "IF({accuracy}+0=0,0,100*BETAINV(0.025,{right},{marked}-{right}+1))",
    ),
    "most": ("High end", "IF({accuracy}+0=100,100,100*BETAINV(0.975,{right}+1,{marked}-{right}))"),
}


def accuracy_rows(sheet: Sheet, sides: Sequence[Assessment]) -> None:
    scores = [side.score for side in sides]
    task = next(words.task_name(score) for score in scores if score)
    sheet.heading(f"Accuracy on {task}", *(side.name for side in sides))
    sheet.numbers(
        "marked", "Items marked", ITEMS, *(x.marked if x else None for x in scores), whole=True
    )
    right = (x.count("correct") if x else None for x in scores)
    sheet.numbers("right", "Of those, correct", ITEMS, *right, whole=True)
    found = [score and accuracy(score) for score in scores]
    for index, (name, (label, formula)) in enumerate(_ACCURACY.items()):
        sheet.formula(name, label, formula, "rate", *(100 * x[index] if x else None for x in found))


def cost_rows(
    sheet: Sheet, sides: Sequence[Assessment], given: Assumptions, each: str, over_best: str = "1"
) -> None:
    """`each` is a formula for 1,000 requests, and `over_best` one for the bill ÷ its lowest."""
    down = f"SQRT(LN({over_best})^2+LN({{most}}/{{accuracy}})^2)"
    rows = {
        "per_correct": ("Per 1,000 correct answers", f"{each}/{{accuracy}}*100"),
        "per_correct_low": ("At best", f"{{per_correct}}*EXP(-{down})"),
        "per_correct_high": ("At worst", "{per_correct}*{accuracy}/{least}"),
    }
    found = [per_1000_correct(side, given) for side in sides]
    for index, (name, (label, formula)) in enumerate(rows.items()):
        sheet.formula(name, label, formula, "small", *(x[index] if x else None for x in found))
