"""Names the candidates of a comparison so that no two are alike."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from bench.core import hardware
from bench.core.assumptions import LETTERS, SideName
from bench.core.evidence import ServedModel
from bench.core.price_keys import score_key
from bench.core.question import Question
from bench.core.setups import RECORDED_SETTINGS
from bench.core.thinking import spelt_out


def names(question: Question) -> dict[SideName, str]:
    return dict(zip(LETTERS, names_of(question.evidence), strict=False))


def names_of(models: Sequence[ServedModel]) -> list[str]:
    """Returns each model's name, with whatever tells it apart if it is there more than once."""
    return list(map(_with_traits, (served.model for served in models), traits_in_names(models)))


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
    telling: dict[int, list[str]] = {}
    for indexes in members.values():
        if len(indexes) > 1:
            telling |= _telling_apart({index: _traits(models[index], index) for index in indexes})
    return [telling.get(index, []) for index in range(len(models))]


def _telling_apart(traits: dict[int, list[str | None]]) -> dict[int, list[str]]:
    """The first trait that all have and not all share; then more, for those still alike."""
    if len(traits) == 1:
        return {index: [] for index in traits}
    columns = zip(*traits.values(), strict=True)
    telling = next(values for values in columns if all(values) and len(set(values)) > 1)
    alike: dict[str, dict[int, list[str | None]]] = defaultdict(dict)
    for index, value in zip(traits, telling, strict=True):
        alike[value][index] = traits[index]
    return {
        index: [value, *more]
        for value, group in alike.items()
        for index, more in _telling_apart(group).items()
    }


def _traits(served: ServedModel, index: int) -> list[str | None]:
    settings = spelt_out(served.model, served.setup)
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
