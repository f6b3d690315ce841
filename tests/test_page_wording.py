"""No sentence that can reach a page names a flag, except in a whole command between backticks."""

import ast
import re

import pytest

from bench.core.paths import PACKAGE

FLAG = re.compile(r"(?<![\w-])--[a-z{]")
WHOLE_COMMAND = re.compile(r"`(sizeup|kubectl|lm_eval|systemctl|useradd) [^`]*`")
NOT_ON_PAGES = (
    *("cli/", "data/", "compare/request.py", "deploy/request.py", "predict/request.py"),
    *("plan/request.py", "service/plan_requests.py"),
    *("observe/request.py", "observe/access.py:secret_in", "service/observations.py:_check"),
    *("core/options.py", "core/endpoint_access.py", "measure/engine_args.py"),
    *("deploy/plan.py:__post_init__", "formats/task_columns.py:_only_candidate"),
    "formats/traffic_choice.py:__init__",
    *("service/access.py", "service/assumptions.py", "service/comparisons.py"),
    *("service/deployments.py:deploy:", "service/deployments.py:_servers"),
    *("service/jobs.py:resume_here", "service/named_candidates.py", "service/orders.py"),
    *("service/predictions.py", "service/pricing.py:change_", "service/pricing.py:_keep_typed"),
    *("service/pricing.py:_scored_thing", "service/runs.py:import_files"),
    *("service/scores.py:other_version", "service/scores.py:passed_over"),
    *("service/tasks.py:_scoring", "service/tuning.py:order_to_tune", "service/workloads.py"),
)
"""The modules and functions whose messages are about options that only commands and Python take."""


def text_of(node):
    """Returns a string's text, with any flag that it fills in written as one."""
    if isinstance(node, ast.Constant):
        return node.value if isinstance(node.value, str) else ""
    if isinstance(node, ast.JoinedStr):
        return "".join(map(text_of, node.values))
    is_flag = re.search(r"\bflag\b", ast.unparse(node.value))
    return "--flag" if is_flag else "{}"


def sentences(node, where):
    """Yields each string that has a space, with the function that it is in. Docstrings are not."""
    if isinstance(node, ast.Constant | ast.JoinedStr):
        if " " in (text := text_of(node)):
            yield where, text
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        inside = f"{where}:{node.name}" if isinstance(node, ast.FunctionDef) else where
        for child in ast.iter_child_nodes(node):
            yield from sentences(child, inside)


def naming_flags(source, where):
    found = sentences(ast.parse(source), where)
    return [
        (place, text)
        for place, text in found
        if not f"{place}:".startswith(NOT_ON_PAGES) and FLAG.search(WHOLE_COMMAND.sub("", text))
    ]


def test_no_message_for_a_page_names_a_flag():
    pages = PACKAGE.with_name("pages")
    found = []
    for folder in (PACKAGE, pages):
        for path in sorted(folder.rglob("*.py")):
            if "--" in (source := path.read_text()) or "flag" in source:
                found += naming_flags(source, path.relative_to(folder).as_posix())
    assert found == []


@pytest.mark.parametrize(
    ("source", "count"),
    [
        ('"Give --gpu."; raise E("Give --gpu.")', 1),
        ('say(f"Raise {TOKENS.flag}.")', 1),
        ('say(f"Use `sizeup runs {name} --deleted`.")', 0),
    ],
)
def test_the_check_tells_a_flag_from_a_whole_command(source, count):
    assert len(naming_flags(source, "ui/page.py")) == count
