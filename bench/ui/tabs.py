"""Lists the tabs of every page, and the query parameters that say which tab is open."""

from typing import NamedTuple


class Tab(NamedTuple):
    """A tab of a page. Its title can be reworded, but bookmarks depend on its key."""

    key: str
    """Its value in the address."""
    title: str


COMPARE_PARAMETER = "tab"
RECOMMENDATION = Tab(key="Recommendation", title="Recommendation")
ACCURACY = Tab(key="Accuracy", title="Accuracy")
CHARTS = Tab(key="Charts", title="Charts")
SET_UP = Tab(key="Set-up", title="Set-up")
WHAT_IF = Tab(key="What if", title="What if")
TUNE = Tab(key="Tune", title="Tune")
DEPLOY = Tab(key="Deploy", title="Deploy")
SHARE = Tab(key="Share", title="Share")

BUDGET_PARAMETER = "budget_tab"
WAYS_TO_PAY = Tab(key="Ways to pay", title="Ways to pay")
BATCH = Tab(key="Batch", title="Batch")
DETAILS = Tab(key="Details", title="Details")

SHORTLIST_PARAMETER = "shortlist_tab"
PLAN = Tab(key="Plan", title="Should we self-host?")
ON_YOUR_GPU = Tab(key="On your GPU", title="On your GPU")
LEADERBOARD = Tab(key="Every stored set-up", title="Every stored set-up")
WILL_IT_FIT = Tab(key="Will it fit", title="Will it fit")

LIBRARY_PARAMETER = "library_tab"
RUNS = Tab(key="Runs", title="Runs")
EVALUATIONS = Tab(key="Evaluations", title="Evaluations")
TUNINGS = Tab(key="Tunings", title="Tunings")
JOBS = Tab(key="Jobs", title="Jobs")
HOSTS = Tab(key="Hosts", title="Hosts")
LINKS = Tab(key="Links", title="Links")
IMPORT = Tab(key="Import", title="Import")
