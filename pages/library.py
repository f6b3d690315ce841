"""Shows the Library page: runs, evaluations, tunings, jobs and links, and the import forms."""

from bench.core.hosts import cluster_address
from bench.ui import extras, job_panel, nav, sharing, tabs
from bench.ui.evaluations import stored_evaluations
from bench.ui.import_forms import import_forms
from bench.ui.library import host_list, stored_runs
from bench.ui.stored_tunings import stored_tunings

workspace = nav.begin(nav.LIBRARY)
offered_tabs = [tabs.RUNS, tabs.EVALUATIONS, tabs.TUNINGS, tabs.JOBS]
if cluster_address():
    offered_tabs.append(tabs.HOSTS)
offered_tabs += [tabs.LINKS, tabs.IMPORT]
open_tab, tab_body = extras.tab_bar(workspace, tabs.LIBRARY_PARAMETER, offered_tabs)
with tab_body:
    if open_tab == tabs.RUNS:
        stored_runs(workspace)
    elif open_tab == tabs.EVALUATIONS:
        stored_evaluations(workspace)
    elif open_tab == tabs.TUNINGS:
        stored_tunings(workspace)
    elif open_tab == tabs.JOBS:
        job_panel.active_jobs()
        job_panel.earlier_jobs(workspace)
    elif open_tab == tabs.HOSTS:
        host_list()
    elif open_tab == tabs.LINKS:
        sharing.link_list()
    else:
        import_forms(workspace)
