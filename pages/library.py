"""All that is stored: runs, jobs and links, and the way to bring in more."""

from bench.ui import extras, job_panel, nav, sharing
from bench.ui.import_forms import import_forms
from bench.ui.library import stored_runs

space = nav.begin("Library")
title, tab = extras.tabs(space, "library_tab", ["Runs", "Jobs", "Links", "Import"])
with tab:
    if title == "Runs":
        stored_runs(space)
    elif title == "Jobs":
        job_panel.active_jobs()
        job_panel.earlier_jobs(space)
    elif title == "Links":
        sharing.link_list()
    else:
        import_forms(space)
