"""Gives the candidates of a comparison distinct names, such as "Mistral 7B (FP8)".

A "trait" is a short description of one part of a set-up, such as its precision or its GPU.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from bench.core import hardware
from bench.core.assumptions import LETTERS, Letter
from bench.core.evidence import ServedModel
from bench.core.price_keys import score_key
from bench.core.question import Question
from bench.core.setups import RECORDED_SETTINGS
from bench.core.thinking import settings_of


def names(question: Question) -> dict[Letter, str]:
    """Returns the name of each of the question's candidates, by its letter."""
    return dict(zip(LETTERS, names_of(question.evidence), strict=False))


def names_of(models: Sequence[ServedModel]) -> list[str]:
    """Returns each model's name, with whatever tells it apart if it is there more than once."""
    return [
        _with_traits(served.model, traits)
        for served, traits in zip(models, traits_in_names(models), strict=True)
    ]


def names_on_each_gpu(models: Sequence[ServedModel]) -> list[str]:
    """Names set-ups for a table in which the GPU has a column of its own."""
    names = [score_key(served) for served in models]
    groups = [
        (hardware.gpu_of(served.setup), name) for served, name in zip(models, names, strict=True)
    ]
    return list(map(_with_traits, names, _traits_within(groups, models)))


def traits_in_names(models: Sequence[ServedModel]) -> list[list[str]]:
    """Returns, for each model, the traits that tell it apart from its other set-ups."""
    return _traits_within([served.model for served in models], models)


def _with_traits(name: str, traits: Sequence[str]) -> str:
    return f"{name} ({', '.join(traits)})" if traits else name


def _traits_within(groups: Sequence[Hashable], models: Sequence[ServedModel]) -> list[list[str]]:
    """Returns the traits that tell each model apart from the others in its group."""
    members: dict[Hashable, list[int]] = defaultdict(list)
    for index, group in enumerate(groups):
        members[group].append(index)
    traits_by_index: dict[int, list[str]] = {}
    for indexes in members.values():
        if len(indexes) > 1:
            traits_by_index |= _distinguishing_traits(
                {index: _traits(models[index], index) for index in indexes}
            )
    return [traits_by_index.get(index, []) for index in range(len(models))]


def _distinguishing_traits(traits: dict[int, list[str | None]]) -> dict[int, list[str]]:
    """Picks the traits that make each set-up distinct.

    It takes the first trait that all have and that differs between them, and then repeats that
    among those that still look alike.
    """
    if len(traits) == 1:
        return {index: [] for index in traits}
    columns = zip(*traits.values(), strict=True)
    first_difference = next(values for values in columns if all(values) and len(set(values)) > 1)
    alike: dict[str, dict[int, list[str | None]]] = defaultdict(dict)
    for index, value in zip(traits, first_difference, strict=True):
        alike[value][index] = traits[index]
    return {
        index: [value, *more]
        for value, group in alike.items()
        for index, more in _distinguishing_traits(group).items()
    }


def _traits(served: ServedModel, index: int) -> list[str | None]:
    """Lists a set-up's traits, most useful first. The last, its position, always differs."""
    settings = settings_of(served)
    precision, *others = (setting.trait(settings) for setting in RECORDED_SETTINGS)
    place = LETTERS[index].upper() if index < len(LETTERS) else str(index + 1)
    return [
        precision,
        served.setup.variant,
        hardware.name_of(served.setup),
        *others,
        served.setup.engine_version,
        served.id,
        place,
    ]
