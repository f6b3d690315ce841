"""How a request declares its options, so that each one is written down once.

A request is a frozen struct that subclasses `Options`. Each of its fields is an option, or a group
of options that several requests share:

    class MeasureRequest(Options, frozen=True, kw_only=True):
        rate: Annotated[float | None, Option("One step at this many req/s.")] = None
        workload: WorkloadOptions = WorkloadOptions()

`bench.cli.options` makes a command's flags from these declarations, and `sizeup.requests` makes a
method's keywords. `sizeup --help` imports every request, so none may import anything slow.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Self, TypeVar, Union, get_args, get_origin

from msgspec import NODEFAULT, Struct, structs

from bench.core.errors import InputError

Value = TypeVar("Value")


class Option(NamedTuple):
    """What users are told of one option, and how they may give it."""

    help: str
    usual: object = None
    """The default to show in help, where the field's is None so that code can tell it is unset."""
    name: str = ""
    """What users call it, with _ for -. By default, its field's name."""
    metavar: str | None = None
    """What stands for its value in `--help`, such as FILE."""
    positional: bool = False
    per_model: bool = False
    """It is given once for all the models, or once for each."""
    python_types: tuple[Any, ...] = ()
    """Other types that Python accepts for it, such as a path for a file's name."""
    in_command: bool = True
    in_python: bool = True
    bounds: tuple[int, int] | None = None
    """The lowest and highest value allowed. Most numbers are checked by their service instead."""
    is_assumption: bool = False
    """`--assume NAME=VALUE` can set it too."""
    alias: str | None = None
    """A second name for `--assume` and Python: that of its field in `Assumptions`."""
    opposite: str | None = None
    """The name that turns a switch off, where leaving it unset lets Sizeup choose."""
    joined: bool = False
    """A printed command has it as --flag=VALUE, since the value may start with a dash."""
    currency_option: str | None = None
    """For a price: the option that holds its currency, which a sign such as $ then sets."""

    # `Options.declared` fills in the rest, from the field that carries this annotation.
    kind: Any = str
    """The type of one value."""
    default: Any = None
    is_tuple: bool = False
    """Its field holds a tuple of values."""
    repeatable: bool = False
    """Users may give several values."""

    @property
    def flag(self) -> str:
        return flag(self.name)

    def flag_for(self, value: object) -> str:
        """Returns the flag that gives this value, which differs for a switch that is off."""
        return flag(self.opposite) if self.opposite and value is False else self.flag

    @property
    def is_required(self) -> bool:
        return self.default is NODEFAULT


class Group(NamedTuple):
    """Annotates a group of options when a request takes only some of them, or requires some."""

    only: tuple[str, ...] | None = None
    required: tuple[str, ...] = ()
    one_model: bool = False
    """The request is about one model, so an option that is per model takes a single value."""
    with_flags: tuple[str, ...] = ()
    """The assumptions that get a flag in this command, though others take them only by --assume."""
    reworded: Mapping[str, Option] = {}
    """The help and the default of the options that mean something else in this command."""

    def applied_to(self, options: Iterable[Option]) -> tuple[Option, ...]:
        """Returns the group's options as this request takes them."""
        taken = []
        for option in options:
            if self.one_model:
                option = option._replace(repeatable=False)
            if option.name in self.with_flags:
                option = option._replace(in_command=True)
            if own := self.reworded.get(option.name):
                option = option._replace(help=own.help, usual=own.usual)
            if option.name in self.required:
                option = option._replace(default=NODEFAULT)
            if self.only is None or option.name in self.only:
                taken.append(option)
        return tuple(taken)


class Options(Struct, frozen=True):
    """The base of every request, and of every group of options."""

    @classmethod
    def declared(cls) -> dict[str, Option]:
        """Returns every option by name, with those of its groups, in the order declared.

        An option that is declared in two groups, such as `seed`, is one option to users.
        """
        options: dict[str, Option] = {}
        for field in _fields(cls):
            for option in field.options:
                options.setdefault(option.name, option)
        return options

    @classmethod
    def from_values(cls, **values: Any) -> Self:
        """Builds a request from values by option name, each of which goes to its own group.

        None leaves an option unset. A single value may stand where a tuple is held.
        """
        if unknown := values.keys() - cls.declared().keys():
            raise TypeError(f"{cls.__name__} has no options {sorted(unknown)}")
        arguments: dict[str, Any] = {}
        for field in _fields(cls):
            own = {
                option.name: _as_field_value(option, values[option.name])
                for option in field.options
                if values.get(option.name) is not None
            }
            if field.group_type:
                arguments[field.name] = field.group_type.from_values(**own)
            elif own:
                arguments[field.name] = own[field.options[0].name]
        return cls(**arguments)

    @classmethod
    def reason_to_refuse(cls, name: str) -> str | None:
        """Says why the request lacks an option that users may expect. None for any other name."""
        return None

    def chosen(self) -> dict[str, Any]:
        """Returns the options that are set, by name. Zero and empty text count as set."""
        values: dict[str, Any] = {}
        for field in _fields(type(self)):
            value = getattr(self, field.name)
            if field.group_type:
                for name, inner in value.chosen().items():
                    values.setdefault(name, inner)
            elif value != field.options[0].default:
                values[field.options[0].name] = value
        return values

    def refuse(self, names: Iterable[str], reason: str) -> None:
        """Raises `InputError` if any of these options is set. `reason` follows "cannot be used"."""
        declared, chosen = self.declared(), self.chosen()
        options = [declared[name] for name in names]  # so that a misspelt name cannot pass unseen
        if flags := [each.flag_for(chosen[each.name]) for each in options if each.name in chosen]:
            them = "it" if len(flags) == 1 else "them"
            raise InputError(f"{', '.join(flags)} cannot be used {reason}. Leave {them} out.")

    def as_arguments(self, last: Collection[str] = ()) -> list[str]:
        """Returns the command-line arguments that give this request.

        They are in the order declared, except that the options named in `last` come at the end.
        """
        declared, chosen, arguments = self.declared(), self.chosen(), []
        for name in sorted(chosen, key=lambda name: name in last):
            option, held = declared[name], chosen[name]
            for value in held if option.is_tuple else [held]:
                if option.positional:
                    arguments.append(value)
                elif option.kind is bool:
                    arguments.append(option.flag_for(value))
                elif option.joined:
                    arguments.append(f"{option.flag}={value}")
                else:
                    arguments += [option.flag, as_text(value)]
        return arguments


def flag(name: str) -> str:
    """Returns the command line's spelling of an option's name, such as --peak-rps."""
    return f"--{name.replace('_', '-')}"


def as_text(value: object) -> str:
    """Returns a value as a user would type it, with no .0 on a whole number."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def for_each_model(name: str, values: Sequence[Value], models: int) -> list[Value | None]:
    """Returns a per-model option's value for each model, or None for each if it is not set."""
    if not values:
        return [None] * models
    if len(values) == 1:
        return [values[0]] * models
    if len(values) != models:
        counted = "1 model" if models == 1 else f"{models} models"
        raise InputError(
            f"{flag(name)} is given {len(values)} times for {counted}. "
            "Give it once, or once for each model; name a model again to try another value."
        )
    return list(values)


def with_aliases(options: Mapping[str, Option]) -> dict[str, Option]:
    """Returns the options under their own names, and then under any second name."""
    aliases = {option.alias: option for option in options.values() if option.alias}
    opposites = {option.opposite: option for option in options.values() if option.opposite}
    return {**options, **aliases, **opposites}


class _Field(NamedTuple):
    """One field of a request: a single option, or a group and the options taken from it."""

    name: str
    options: tuple[Option, ...]
    group_type: type[Options] | None = None


@cache
def _fields(request_type: type[Options]) -> tuple[_Field, ...]:
    return tuple(_read_field(field) for field in structs.fields(request_type))


def _read_field(field: structs.FieldInfo) -> _Field:
    is_annotated = get_origin(field.type) is Annotated
    held_type, annotation = get_args(field.type) if is_annotated else (field.type, Group())
    if isinstance(annotation, Group):
        return _Field(field.name, annotation.applied_to(held_type.declared().values()), held_type)
    is_tuple = get_origin(held_type) is tuple
    kind = held_type
    if get_origin(held_type) in (tuple, Union, UnionType):
        kind = next(member for member in get_args(held_type) if member is not NoneType)
    option = annotation._replace(
        name=annotation.name or field.name,
        kind=kind,
        default=field.default,
        is_tuple=is_tuple,
        repeatable=is_tuple,
    )
    return _Field(field.name, (option,))


def _as_field_value(option: Option, value: Any) -> Any:
    if not option.is_tuple:
        return value
    if value is False:  # a switch that is off is not set
        return ()
    return tuple(value) if isinstance(value, list | tuple) else (value,)
