"""`sizeup rank`."""

from msgspec.structs import replace

from bench.cli.assume import Assume, read_assumed
from bench.cli.options import Json
from bench.cli.output import print_json, print_table, say_wrapped
from bench.compare.request import RankRequest


def rank(request: RankRequest, assume: Assume = None, as_json: Json = False) -> None:
    """Rank every set-up that has a run of one workload."""
    from bench.compare.report.leaderboard_table import board_json, board_summary, board_table
    from bench.service import ranking
    from bench.service.library import Library

    request = replace(request, assumptions=read_assumed(request, assume or []).options)
    board = ranking.rank_workload(Library(), request)
    if as_json:
        return print_json(board_json(board.entries, board.assumptions, board.by))
    headline, caveats = board_summary(board.entries, board.by)
    say_wrapped(f"{board.workload.label} · {board.assumptions.sla.describe()}\n\n{headline}")
    for caveat in caveats:
        say_wrapped(caveat, "! ")
    print_table(board_table(board.entries, board.assumptions, board.by))
