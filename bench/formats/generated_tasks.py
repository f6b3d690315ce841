"""Generates three small smoke-test tasks whose answers are known by construction."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bench.core import request_body
from bench.core.task import Item, Scorer, Scoring, Task, digest_of
from bench.formats.task_answers import response_schema

SIZE = 100
Pick = Callable[[Sequence[str]], str]
Example = tuple[str, tuple[str, ...]]
"""An item's text, and its expected answers."""


def _words(text: str) -> list[str]:
    return text.split(", ")


_GOODS = _words("kettle, lamp, backpack, printer, blanket, toaster, tent, keyboard, desk, radio")
_TOWNS = _words("Lisbon, Oslo, Dublin, Nairobi, Toronto, Osaka, Lima, Krakow, Perth, Madrid")
_FIRST_NAMES = _words("Amara, Bruno, Chen, Dalia, Emil, Farah, Goran, Hana, Ivo, Jun, Kofi, Lena")
_SURNAMES = _words("Abbott, Banerjee, Costa, Duarte, Eriksen, Fofana, Garner, Haddad, Ito, Novak")
_DAYS = _words("Monday, Tuesday, Wednesday, Thursday, Friday")
_MONTHS = _words("January, February, April, June, July, September, October, November")
_OPENINGS = (
    "I bought this {good} last week.",
    "The {good} came on {day}.",
    "I have had the {good} for a month.",
    "We ordered the {good} for our flat in {town}.",
    "This is my second {good} from this shop.",
)
_OPINIONS = {
    "positive": (
        "It works perfectly and I love it.",
        "The quality is excellent, and I would buy it again.",
        "It is even better than I had hoped.",
        "I am delighted with it and recommend it to everyone.",
        "It is well made and great value.",
        "I had my doubts, but it has been wonderful.",
        "I have no complaints at all.",
        "It was worth every penny.",
    ),
    "negative": (
        "It broke at once and I hate it.",
        "The quality is terrible, and I want my money back.",
        "It is far worse than I had feared.",
        "I am very disappointed and warn everyone away.",
        "It is badly made and a waste of money.",
        "I had high hopes, but it has been awful.",
        "I would not buy it again.",
        "It went straight into the bin.",
    ),
}
_ASIDES = (
    "The car park will be repainted when the weather allows.",
    "Several people asked whether the canteen could open earlier.",
    "The minutes of the last meeting were accepted without changes.",
    "A box of unclaimed umbrellas is waiting at reception.",
    "The lift at the back of the building is working again.",
    "Everyone is reminded to wear their badge in the warehouse.",
    "The newsletter will be a little shorter than usual.",
    "Nobody had anything to add about the new chairs.",
    "The plants in the hall have been moved nearer the window.",
    "Suggestions for the summer outing are still welcome.",
)


def _picker(task: str, number: int) -> Pick:
    """Returns a function that makes repeatable pseudo-random choices.

    It uses a hash, since `random` may choose differently in another version of Python.
    """
    state = f"{task} {number}".encode()

    def pick(choices: Sequence[str]) -> str:
        nonlocal state
        state = hashlib.sha256(state).digest()
        return choices[int.from_bytes(state[:8]) % len(choices)]

    return pick


def _between(pick: Pick, low: int, high: int) -> str:
    return pick([str(number) for number in range(low, high + 1)])


def _padded(pick: Pick, sentences: Sequence[str], asides: int) -> str:
    """Joins sentences, with `asides` irrelevant ones after each."""
    unused, padded = list(_ASIDES), []
    for sentence in sentences:
        padded.append(sentence)
        for _ in range(asides):
            padded.append(pick(unused))
            unused.remove(padded[-1])
    return " ".join(padded)


def _review(pick: Pick, number: int) -> Example:
    label = list(_OPINIONS)[number % 2]
    opening = pick(_OPENINGS).format(good=pick(_GOODS), day=pick(_DAYS), town=pick(_TOWNS))
    text = f"Review: {opening} {pick(_OPINIONS[label])}\n\nIs this review positive or negative?"
    return text, (label,)


def _order(pick: Pick, number: int) -> Example:
    name, city = f"{pick(_FIRST_NAMES)} {pick(_SURNAMES)}", pick(_TOWNS)
    good, quantity = pick(_GOODS), _between(pick, 2, 60)
    elsewhere = pick([town for town in _TOWNS if town != city])
    sentences = (
        pick((f"{name} rang on {pick(_DAYS)} to place an order.", f"An order came from {name}.")),
        pick(
            (
                f"It is for the {good}, and the quantity is {quantity}.",
                f"The customer wants our {good}: {quantity} of them.",
            )
        ),
        pick(
            (
                f"It will leave our depot in {elsewhere} and be delivered to {city}.",
                f"Deliver it to {city}, not to the old address in {elsewhere}.",
            )
        ),
    )
    fields = {"customer": name, "product": good, "quantity": int(quantity), "city": city}
    return _padded(pick, sentences, 1), (json.dumps(fields),)


def _minutes(pick: Pick, number: int) -> Example:
    town, month, surname = pick(_TOWNS), pick(_MONTHS), pick(_SURNAMES)
    staff = _between(pick, 21, 99)
    sentences = (
        f"The board has decided to open a new office in {town}.",
        f"The new office will open in {month}.",
        f"It will be led by {pick(_FIRST_NAMES)} {surname}.",
        f"The office will start with {staff} staff.",
    )
    return _padded(pick, sentences, 2), (town, month, surname, staff)


@dataclass(frozen=True)
class Recipe:
    """How to generate and score one of the tasks."""

    about: str
    make: Callable[[Pick, int], Example]
    scorer: Scorer
    instruction: str
    max_tokens: int


RECIPES = {
    "classification": Recipe(
        "Say whether a short review is positive or negative.",
        _review,
        "label",
        "Read the review, and answer with one word: positive or negative.",
        32,
    ),
    "extraction": Recipe(
        "Take four fields from a note about an order, as JSON.",
        _order,
        "json",
        'Read the note. Reply with one JSON object and nothing else. Its fields are "customer" '
        '(the full name), "product" (one word, singular), "quantity" (a number) and "city" (where '
        "the order is delivered).",
        128,
    ),
    "summary": Recipe(
        "Summarise a meeting's minutes and keep their four key facts.",
        _minutes,
        "contains",
        "Summarise the board's decision in one or two sentences. Say where, when, who leads and "
        "how many staff, in digits. Leave out everything else.",
        # Too few to copy the minutes out, which would keep every fact.
        96,
    ),
}


def generate(name: str) -> tuple[Task, tuple[Item, ...]]:
    """Returns the named task and its distinct items, which are the same every time."""
    recipe = RECIPES[name]
    examples: dict[str, tuple[str, ...]] = {}
    attempt = 0
    while len(examples) < SIZE:
        attempt += 1
        examples.setdefault(*recipe.make(_picker(name, attempt), len(examples)))
    items = tuple(
        Item(
            number,
            request_body.as_text({"messages": [{"role": "user", "content": text}]}),
            expected,
        )
        for number, (text, expected) in enumerate(examples.items(), 1)
    )
    labels = tuple(sorted(_OPINIONS)) if recipe.scorer == "label" else ()
    task = Task(
        name=name,
        digest=digest_of(items),
        size=SIZE,
        scoring=Scoring(scorer=recipe.scorer, labels=labels),
        instruction=recipe.instruction,
        response_schema=response_schema(recipe.scorer, list(examples.values())),
        max_tokens=recipe.max_tokens,
        is_smoke_test=True,
    )
    return task, items
