"""All that is stored: runs, evaluations, jobs and links, and the way to bring in more."""

from bench.core.hosts import cluster_address
from bench.ui import extras, job_panel, nav, sharing
from bench.ui.evaluations import stored_evaluations
from bench.ui.import_forms import import_forms
from bench.ui.library import host_list, stored_runs

space = nav.begin("Library")
titles = ["Runs", "Evaluations", "Jobs", *["Hosts"] * bool(cluster_address()), "Links", "Import"]
title, tab = extras.tabs(space, "library_tab", titles)
with tab:
    if title == "Runs":
        stored_runs(space)
    elif title == "Evaluations":
        stored_evaluations(space)
    elif title == "Jobs":
        job_panel.active_jobs()
        job_panel.earlier_jobs(space)
    elif title == "Hosts":
        host_list()
    elif title == "Links":
        sharing.link_list()
    else:
        import_forms(space)
