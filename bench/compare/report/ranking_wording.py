"""Words what the leaderboard and the shortlist share: a row's rank, its capacity and its ties."""

from collections.abc import Sequence

from bench import wording
from bench.compare import capacity_wording
from bench.compare.assessment import Assessment
from bench.compare.leaderboard import RankedRow


def rank(row: RankedRow, leaders_are_claims: bool) -> str:
    """Words a row's place. A claim's is marked as such if it stands below better evidence."""
    if row.rank is None:
        return wording.NOT_APPLICABLE
    return f"claim {row.rank}" if row.is_claim and not leaders_are_claims else str(row.rank)


def capacity(assessed: Assessment) -> str:
    if assessed.passes is False:
        return "misses the SLA"
    figure, users = capacity_wording.figure(assessed), assessed.users
    if users and users.low and users.high and users.low < users.high:
        return f"{figure} ({users.low:,.0f} to {users.high:,.0f})"
    return figure


def why_unqualified(assessed: Assessment) -> str:
    """Says which requirement a set-up that meets the SLA fails or may fail, if there is one."""
    if not assessed.passes:
        return ""
    if assessed.ruled_out:
        return f"It {assessed.ruled_out[0].clause()}."
    return assessed.open_questions[0].sentence() if assessed.open_questions else ""


def headline(first_name: str, rows: Sequence[RankedRow]) -> str:
    """Names the first of the rows, and says whether its lead is clear."""
    sentence = f"{first_name} ranks first"
    if rows[0].is_claim:
        sentence = f"By the published claims, {sentence}"
    rivals = [row for row in rows[1:] if row.tied]
    if not rivals:
        return f"{sentence}."
    others = wording.count(len(rivals), "other row")
    if any(row.is_tie_unsure for row in rivals):
        return f"{sentence}, but may be too close to call with up to {others}."
    sentence += f", but is too close to call with {others}"
    bill = _monthly_bill(rows[0])
    same = sum(_monthly_bill(row) == bill for row in rivals) if bill else 0
    if same == len(rivals):
        return f"{sentence}, with the same bill."
    return f"{sentence}. Its bill equals that of {same} of them." if same else f"{sentence}."


def _monthly_bill(row: RankedRow) -> float | None:
    bill = row.assessment.bill
    return bill.monthly if bill else None
