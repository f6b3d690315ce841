"""`sizeup rank`."""

from msgspec.structs import replace

from bench.cli.assume import Assume, read_assumed
from bench.cli.options import Json
from bench.cli.output import print_json, print_table, say, say_wrapped
from bench.compare.request import RankRequest


def rank(request: RankRequest, assume: Assume = None, as_json: Json = False) -> None:
    """Rank every set-up that has a run of one workload."""
    from bench import wording
    from bench.compare.report.leaderboard_table import (
        board_footnote,
        board_json,
        board_summary,
        board_table,
    )
    from bench.service import ranking
    from bench.service.library import Library

    request = replace(request, assumptions=read_assumed(request, assume or []).options)
    board = ranking.rank_workload(Library(), request)
    if as_json:
        return print_json(board_json(board.entries, board.assumptions, board.by))
    headline, caveats = board_summary(board.entries, board.by)
    sla = wording.sla_in_words(board.assumptions.sla)
    say_wrapped(f"{board.workload.label}, ranked by {board.by}\nSLA: {sla}.\n\n{headline}")
    for caveat in caveats:
        say_wrapped(caveat, "! ")
    say()
    print_table(board_table(board.entries, board.assumptions, board.by))
    if footnote := board_footnote(board.entries, board.assumptions):
        say_wrapped(f"\n{footnote}")
