"""Answers and verdicts in the style of large models, with model-labelled readings."""

import json
import time

import pytest

from bench.core.evaluation import Reply
from bench.core.task import Item, Scoring
from bench.scoring import judging
from bench.scoring.marking import mark

TICKETS = ("billing", "refund", "delivery")
MOOD = ("positive", "negative", "neutral")
BANK = (
    "card_arrival",
    "card_not_working",
    "lost_or_stolen_card",
    "exchange_rate",
    "failed_transfer",
)


def marked(scorer, expected, answer, question="Well?", cut_off=False, labels=()):
    request = json.dumps({"messages": [{"role": "user", "content": question}]})
    item = Item(1, request, (expected,) if isinstance(expected, str) else tuple(expected))
    return mark(Scoring(scorer=scorer, labels=labels), item, Reply(answer, cut_off))


def label_in(answer, labels, **more):
    found = marked("label", labels[0], answer, labels=labels, **more)
    return found.read_as if found.outcome in ("correct", "wrong") else None


WAYS_TO_GIVE_A_LABEL = [
    "**Category:** {x}\n\n**Reasoning:** The customer mentions {y}, but only in passing.",
    "## Classification\n\n**{x}**\n\n### Why not the others\n- **{y}**: not asked for\n- {z}: no",
    "1. **{y}** – would need more.\n2. **{x}** – matches.\n\nSo the best fit is {x}.",
    "- {y}: no\n- {x}: yes\n- {z}: no",
    "The options are {x}, {y} and {z}. This ticket is about {x}.",
    "Labels: {x}, {y}, {z}\nLabel: {x}",
    "At first glance this looks like {y}, but it is really {x}.",
    "While it mentions {y}, {x} is the best fit.",
    "Although it could be classified as {y}, I would classify it as {x}.",
    "It's not {y} or {z}; it's {x}.",
    "This is {x}, not {y}.",
    "This is {x} rather than {y}.",
    "Not {y}. {x}.",
    "{y} doesn't apply here, and neither does {z}. That leaves {x}.",
    "{y} is not the right label. {x} is.",
    "We can rule out {y}. The correct label is `{x}`.",
    "Label: {y}\n\nWait, that's not right. Label: {x}",
    "{y}. Actually, no: {x}.",
    "I'd say {y}. On second thought, {x} fits better.",
    "The answer is {y}... hmm, let me reconsider. Final answer: {x}",
    "Probably {x}, though it could be {y}.",
    "I think it's {x}.",
    "Most likely {x}.",
    "It might be {x}.",
    "I'm fairly confident that this is a {x} issue.",
    "This one falls under {x}. If they had asked for more, it would be {y}.",
    "It would be {y} if they had asked for it. As it stands, the label is {x}.",
    "Is it {y}? No. Is it {x}? Yes.",
    "Sure! Here is the label:\n\n{x}\n\nLet me know if you want {y} explained!",
    "Sure! The ticket should be routed to the {x} team.",
    "Thanks for the ticket. I've tagged it as {x}.",
    'I would put this in the "{x}" category, as the customer never asks about {y}.',
    "The most appropriate category for this ticket is:\n\n> **{x}**",
    "{x} (the customer also mentions {y})",
    "{x} - the words about {y} are only background.",
    "{x}: the customer hints at {y}, but does not ask for it.",
    "{x}\n\nExplanation: it is not {y}, because nothing like that is requested.",
    "Charged twice → {x}",
    "✅ {x}",
    "Category - {x}",
    "| Ticket | Label |\n|---|---|\n| Charged twice | {x} |",
    "Primary category: {x}\nSecondary category: {y}",
    "Label: {x} (confidence: high). Runner-up: {y}",
    '{{"reasoning": "It could be {y}, but is not.", "category": "{x}"}}',
    '```json\n{{"label": "{x}", "alternatives": ["{y}", "{z}"]}}\n```',
    '["{x}"]',
    "<reasoning>Maybe {y}.</reasoning>\n<label>{x}</label>",
    "La categoría es {x}.",
    "Die richtige Kategorie ist **{x}**, nicht {y}.",
    "Catégorie : {x}",
    "这条工单属于{x}。",
    "Категория: {x}",
    "{x}\n\nTicket: Where is my parcel?\nCategory: {y}\n\nTicket: Hello\nCategory: {z}",
    "Ticket: I want {y}\nCategory: {x}",
    "{x}<|im_end|>\n<|im_start|>assistant\n{y}",
    "The first part is {y}. The second is {z}. Overall, it is {x}.",
    "My pick: {x}",
    'The message "If I am not able to pay, is it {y}?" belongs to the "{x}" category.',
    "The category for a parcel that has not come is {x}.",
    "This review is overwhelmingly {x}.",
    "I would consider this ticket {x}.",
    "Many would say {y}. I say {x}.",
    "Label: {x}\nConfidence score: {y}",
    "This is a case of {x}.",
    "{x} would be the most suitable label, since {y} implies something else.",
]
WAYS_TO_GIVE_NONE = [
    "{x} or {y}",
    "Either {x} or {y}, depending on the details.",
    "It could be {x} or maybe {y}.",
    "It could be {x}. It could also be {y}.",
    "It could be {x}, but it could be {y}.",
    "Both {x} and {y} apply.",
    "Label: {x}/{y}",
    "The label is {x} or something else.",
    "This isn't about {x}.",
    "This has nothing to do with {x}.",
    "I wouldn't call this {x}.",
    "I don't think {x} is the right label.",
    "{x} does not apply.",
    "{x} is incorrect.",
    "Label: not {x}",
    "Anything but {x}.",
    "Everything except {x} is possible.",
    "Label: {x}. Wait, no, it is not {x}.",
    "I'm not sure whether it is {x}.",
    "Is this about {x}?",
    "If it is {x}, tell me more.",
    "It might look like {x}, but it is something else.",
    "None of the labels fit. Labels such as {x} are too narrow.",
    "The available labels are:\n- {x}\n- {y}\n- {z}",
    "Please choose from {x}, {y} or {z}.",
    'The ticket uses the word "{x}".',
    "It is neither {x} nor {y}.",
    "Answer: {x}\nAnswer: {y}\nAnswer: {z}",
    "The least likely category is {x}.",
    "It is a mistake to classify this as {x}.",
    "No es {x}.",
    "Das ist nicht {x}.",
    "这不是{x}。",
]


@pytest.mark.parametrize("way", WAYS_TO_GIVE_A_LABEL)
def test_a_chatty_answer_gives_its_label(way):
    for labels in (TICKETS, MOOD, BANK):
        x, y, z = labels[:3]
        assert label_in(way.format(x=x, y=y, z=z), labels) == x


@pytest.mark.parametrize("way", WAYS_TO_GIVE_NONE)
def test_a_hedge_a_denial_or_a_list_gives_no_label(way):
    for labels in (TICKETS, MOOD, BANK):
        x, y, z = labels[:3]
        assert label_in(way.format(x=x, y=y, z=z), labels) is None


@pytest.mark.parametrize(
    ("labels", "answer", "label"),
    [
        (TICKETS, "I'm sorry to hear that! Please contact our billing team.", None),
        (TICKETS, "I can help you with your refund.", None),
        (TICKETS, "Refund processed successfully.", None),
        (TICKETS, "Here is what to do:\n1. **Refund**: ask the shop.\n2. **Wait**: a week.", None),
        (TICKETS, "Label: delivery. There was no delivery at all.", "delivery"),
        (TICKETS, "Label: refund. The customer has not received a refund.", "refund"),
        (MOOD, "Negative: not happy at all", "negative"),
        (MOOD, "The reviewer has a negative balance.", None),
        (BANK, "Category: Stolen card", "lost_or_stolen_card"),
        (BANK, "Transfer failed", "failed_transfer"),
        (BANK, "The ticket is about failed transfers.", "failed_transfer"),
        (BANK, "failed_bank_transfer", "failed_transfer"),
        (BANK, "card_not_arrival", None),
        (("automatic_top_up", "top_up_failed"), 'The intent is "auto top-up".', "automatic_top_up"),
        (TICKETS, "Hello\n\nText: Hi\nLabel: greeting\n\nText: Late\nLabel: delivery", None),
        (BANK, "Category: card", None),
        (BANK, "Category: card working", None),
        (BANK, 'The category is "Virtual Card Not Working".', None),
        (BANK, "You should report a stolen card.", None),
        (BANK, 'Open the app and select "Exchange Rate".', None),
        (("bug", "feature", "other"), "This is a bug report.", "bug"),
        (("yes", "no"), "No it does not", "no"),
        (BANK, "What you pay is the exchange rate.", None),
        (("technical_support", "sales"), "Category: Technical", "technical_support"),
        (("pending_card_payment", "pending_cash_payment"), "Pending payment", None),
        (("Disney", "Disney+"), "It is **Disney+**.", "Disney+"),
        (("Disney+", "Disney"), "It is Disney.", "Disney"),
        (("AB+", "AB-", "AB"), "The type is AB−.", "AB-"),
        (("AB+", "AB-"), "AB", None),
        (("C", "C++", "C#"), "Not C, but C#.", "C#"),
        (("A", "A*"), "Grade: A*", "A*"),
        (("A*", "A"), "Grade: **A**", "A"),
        (("NET", ".NET"), "It is .NET.", ".NET"),
        (("18", "18+"), "Rating: 18+", "18+"),
        (("Yahoo!", "Yahoo"), "yahoo.", "Yahoo"),
        (("$", "$$", "$$$"), "Answer: $$", "$$"),
        (("*", "**", "***"), "**", "**"),
        (("+", "-"), "-", "-"),
        (("top-up", "top up"), "top up", "top up"),
        (tuple("12345"), "I'd give it 4 stars out of 5.", "4"),
        (tuple("12345"), "There are 2 complaints and 1 compliment.\nScore: 3", "3"),
    ],
)
def test_prose_shortened_labels_and_punctuation(labels, answer, label):
    assert label_in(answer, labels) == label


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Disney", "Disney+"),
        ("AB", "AB-"),
        ("AB+", "AB-"),
        ("C", "C#"),
        ("A", "A*"),
        ("NET", ".NET"),
    ],
)
def test_exact_tells_apart_answers_that_differ_in_a_sign(one, other):
    assert marked("exact", one, other).outcome == marked("exact", other, one).outcome == "wrong"
    assert marked("exact", other, f"{other}.").outcome == "correct"


@pytest.mark.parametrize(
    ("answer", "label"),
    [
        ("B) copper", "B"),
        ("**B. Copper**\n\nIron rusts, and tin is soft.", "B"),
        ("The correct option is (B).", "B"),
        ("The answer is option B: copper.", "B"),
        ("Copper is the best choice, because iron rusts.", "B"),
        ("A) iron - no\nB) copper - yes\nC) tin - no", "B"),
        ("A. Iron rusts.\nB. Copper conducts well.\nC. Tin melts.\n\nAnswer: B", "B"),
        ("B (1): copper", "B"),
        ("A) copper", None),
        ("A) iron\nB) copper\nC) tin\nD) zinc", None),
        ("A metal such as tin would melt.", None),
    ],
)
def test_an_option_is_given_by_its_letter_or_its_text(answer, label):
    question = "Which?\nA) iron\nB) copper\nC) tin\nD) zinc"
    assert label_in(answer, tuple("ABCD"), question=question) == label


@pytest.mark.parametrize(
    ("answer", "number"),
    [
        ("**Step 1:** 16 - 7 = 9\n**Step 2:** 9 × 2 = 18\n\nShe makes **$18** every 1 day.", "18"),
        ("9 * 2 = 18\nSo she makes $18.\n\nCheck: 18 / 2 = 9", "18"),
        ("The answer is 20. Wait, I miscounted. It is 18.", "18"),
        ("20\nActually, it should be 18.", "18"),
        ("9 * 2 = 18\nShe makes $18 if she sells 9 eggs at $2.", "18"),
        ("She has 10, and if she buys 8 she has 18.", "18"),
        ("She makes 18 dollars, not 20.", "18"),
        ("9 * 2 = 18, so she makes $18 from her 16 eggs.", "18"),
        ("9 * 2 = 18\nShe makes $18.\n\nQ: And 3 more?\nA: 24", "18"),
        ("Question: She has 16 eggs. How much?\nAnswer: 18", "18"),
        ('{"working": "9 * 2", "answer": 18, "confidence": 0.9}', "18"),
        ("Half of 16 is what is left. So she has eight.", "8"),
        ("The answer is forty-two.", "42"),
        ("About two hundred and five people came.", "205"),
        ("一共是十八个。", "18"),
        ("答案是一百零五。", "105"),
        ("她每天赚18美元。", "18"),
        ("答案是-5", "-5"),
        ("Die Antwort ist 18.", "18"),
        ("She makes $20.\n\nExplanation: 9 * 2 = 18.", None),
        ("No one can answer this one.", None),
        ("One third of them.", None),
        ("我不知道这一题。", None),
    ],
)
def test_a_chatty_answer_gives_its_number(answer, number):
    found = marked("number", number or "18", answer, "She has 16 eggs, 1 day.")
    assert found.outcome == ("correct" if number else "unreadable")


def test_an_answer_that_is_cut_off_in_a_made_up_example_is_marked():
    for scorer, expected in (("number", "12"), ("label", "refund")):
        answer = f"Answer: {expected}\n\nQuestion: What about 9 jars of"
        assert marked(scorer, expected, answer, cut_off=True, labels=TICKETS).outcome == "correct"


@pytest.mark.parametrize(
    ("fact", "answer", "is_kept"),
    [
        ("approved", "It hasn't yet been approved.", False),
        ("approved", "Approved: no", False),
        ("Leeds", "It will not open in Leeds.", False),
        ("Leeds", "It opens in York rather than Leeds.", False),
        ("Garner", "It won't be led by Bruno Garner.", False),
        ("47", "It does not have 47 staff.", False),
        ("approved", "It was not approved at first, but was approved on Friday.", True),
        ("not approved", "It was not approved.", True),
        ("Leeds", "It is not only in Leeds.", True),
        ("Leeds", "It is not in York but in Leeds.", True),
        ("May", "It will not open until May.", True),
        ("47", "No fewer than 47 staff.", True),
        ("1234", "She did not receive order 1234.", True),
        ("47", "It has forty-seven staff.", True),
        ("Hull", "The parcel did not arrive in Hull.", True),
    ],
)
def test_a_denied_fact_is_not_kept_unless_the_source_denies_it(fact, answer, is_kept):
    found = marked("contains", fact, answer, "My parcel never got to Hull. The office is in Leeds.")
    assert found.parts == {fact: is_kept}


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ('The form is {"on": "..."}.\n{"on": "2026-03-05"}', "correct"),
        ('{"on": "2026-03-05"}\nIf it were later, I would give {"on": "2026-04-05"}.', "correct"),
        ('{"on": "2026-03-04"}\nWait, that is wrong:\n{"on": "2026-03-05"}', "correct"),
        ('{"on": "2026-03-05"}\n\nText: Next week\n{"on": "2026-03-12"}', "correct"),
        ('{"on": "2026-03-04"}\n{"on": "2026-03-05"}', "unreadable"),
        ('[{"on": "2026-03-05"}]', "correct"),
        ('{"on": "March 5th, 2026"}', "correct"),
        ('{"on": "Thu, 05 Mar 2026"}', "correct"),
        ('{"on": "2026/3/5"}', "correct"),
        ('{"on": "2026-03-05T00:00:00Z"}', "correct"),
        ('{"on": "03/05/2026"}', "wrong"),
        ('{"on": "05/03/2026"}', "wrong"),
        ('{"on": "March 2026"}', "wrong"),
        ('{"on": "5 March"}', "wrong"),
        ('{"on": "before 5 March 2026"}', "wrong"),
    ],
)
def test_the_json_that_is_given_is_marked_with_its_dates(answer, outcome):
    assert marked("json", '{"on": "2026-03-05"}', answer).outcome == outcome


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ("**Verdict: CORRECT** ✅", "correct"),
        ("Reason: both say 5.\n**Verdict**: ✅ Correct", "correct"),
        ("1. Reason: it agrees.\n2. Verdict: correct", "correct"),
        ("It agrees.\n\n**Final verdict**\n\nCorrect", "correct"),
        ("Verdict: The candidate's answer is correct, but wordy.", "correct"),
        ("The candidate answer is correct because both say 5.", "correct"),
        ("Both say 5. Therefore, the answer is correct.", "correct"),
        ("It agrees.\n<verdict>correct</verdict>", "correct"),
        ('Here it is:\n```json\n{"reason": "Same.", "verdict": "Correct"}\n```', "correct"),
        ("It says 4, and the correct answer is 5. I would mark it as incorrect.", "wrong"),
        ("The response is not correct: it says 4.", "wrong"),
        ("The method is correct. The sum is not.\n\nConclusion: incorrect", "wrong"),
        ("❌ Incorrect — it says 4.", "wrong"),
        ("Based on the rubric, the reply is wrong.", "wrong"),
        ("The correct answer is 5.", "failed"),
        ("Correct answer: 5", "failed"),
        ("The reference answer is correct.", "failed"),
        ("The answer is correct, but only in part.", "failed"),
        ("The answer is partially correct.", "failed"),
        ("Is the answer correct?", "failed"),
        ("Verdict: correct or incorrect", "failed"),
        ('It only says {"verdict": "correct"}', "failed"),
        ('It says:\n{"verdict": "correct"}\nVerdict: incorrect', "failed"),
        ("The answer is correct. No, it says 4. The answer is incorrect.", "failed"),
    ],
)
def test_a_judge_in_free_text_gives_its_verdict(reply, outcome):
    assert (
        judging.read(Scoring(scorer="judge"), Item(1, "", ("5",)), Reply(reply)).outcome == outcome
    )


@pytest.mark.parametrize(
    "piece",
    [
        "refund ",
        "refund or ",
        "not ",
        "label: ",
        "one ",
        "1 ",
        "{}",
        "*",
        " ",
        "\n",
        "一",
        "wait, ",
    ],
)
def test_a_huge_answer_takes_time_in_proportion_to_its_length(piece):
    answer = f"x {piece * (40_000 // len(piece))} x"
    wanted = {"label": "refund", "exact": "a", "number": "1", "contains": "1", "json": '{"a": 1}'}
    started = time.process_time()
    for scorer, expected in wanted.items():
        marked(scorer, expected, answer, labels=TICKETS)
    judging.read(Scoring(scorer="judge"), Item(1, "", ("5",)), Reply(answer))
    assert time.process_time() - started < 3
