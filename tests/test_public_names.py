"""Scripts rely on the names of commands, options and Python keywords, so none may go missing.

The names are listed in tests/golden/names.toml. Add a new option or keyword there.
"""

import inspect
import re
import tomllib
from pathlib import Path

import pytest

import sizeup

NAMES = tomllib.loads((Path(__file__).parent / "golden" / "names.toml").read_text())
# An option starts its line in the help, perhaps inside a box or after its other spellings.
OPTIONS_OF_A_LINE = re.compile(r"^[│* ]{1,6}(?:[A-Z_-]+,? +)?((?:--?[a-z][\w-]*[, /]*)+)", re.M)


def options_in(help_text):
    spellings = " ".join(OPTIONS_OF_A_LINE.findall(help_text))
    return set(re.findall(r"--?[a-z][\w-]*", spellings)) - {"--help", "-h"}


@pytest.mark.parametrize("command", NAMES["options"])
def test_a_command_has_its_options(command, cli):
    shown = cli(command, "--help")
    assert shown.status == 0
    assert options_in(shown.out) == set(NAMES["options"][command].split())


def takes_keyword(method, keyword):
    parameters = inspect.signature(method).parameters
    if keyword in parameters:
        return parameters[keyword].kind is not inspect.Parameter.POSITIONAL_ONLY
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return False
    # The method checks its keywords itself. No model is named, so no job can start.
    required = {
        name: ""
        for name, parameter in parameters.items()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }
    try:
        method(**required, **{keyword: object()})
    except (sizeup.InputError, TypeError) as refusal:
        return not re.search(r"There is no (option|assumption)|unexpected keyword", str(refusal))
    return True


@pytest.mark.parametrize("name", NAMES["keywords"])
def test_a_method_takes_its_keywords(name):
    method = getattr(sizeup.open(), name)
    keywords = NAMES["keywords"][name].split()
    assert [keyword for keyword in keywords if not takes_keyword(method, keyword)] == []
    assert not takes_keyword(method, "nonsense")
