"""A constructor is its schema: its keyword-only parameters are the options of its table."""

import json
import re
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, is_dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any

import pydantic

from stylekit.errors import StylekitError, choices
from stylekit.recipe.layers import BACKSLASHES, Layer, Patch, shipped_recipes, under
from stylekit.recipe.nesting import with_ancestors
from stylekit.registry import (
    REGISTRIES,
    Part,
    PluginFile,
    Registry,
    constructor_parameters,
    systems,
)


class UnknownKey(StylekitError):
    """A table has a key that its plugin does not take."""


class UnknownPlugin(StylekitError):
    """A table names a plugin that cannot be had."""


class Labelled(dict[str, tuple[Part[Any], Any]]):
    """Losses or rerankers by label, each with the settings that all of its kind take."""


@dataclass(frozen=True)
class Option:
    name: str
    annotation: Any
    default: Any
    required: bool

    @property
    def types(self) -> tuple[Any, ...]:
        """The members of a union, or the one type."""
        plain = self.annotation
        if typing.get_origin(plain) is Annotated:
            plain = typing.get_args(plain)[0]
        is_union = typing.get_origin(plain) in (typing.Union, types.UnionType)
        return typing.get_args(plain) if is_union else (plain,)

    @property
    def removable(self) -> bool:
        """TOML has no null, so `false` stands for None wherever it cannot mean False."""
        return type(None) in self.types and bool not in self.types

    @property
    def registry(self) -> Registry | None:
        """Where the value comes from, if it is itself a plugin or a list of them."""
        for member in self.types:
            if typing.get_origin(member) in (list, Sequence):
                member = typing.get_args(member)[0]
            if typing.get_origin(member) is Part:
                contract = typing.get_args(member)[0].__name__
                return next((r for r in REGISTRIES if r.contract == contract), None)
        return None

    @property
    def is_list(self) -> bool:
        return any(typing.get_origin(member) in (list, Sequence) for member in self.types)

    @cached_property
    def validator(self) -> pydantic.TypeAdapter[Any]:
        return pydantic.TypeAdapter(self.annotation)


NAME = Option("name", str, None, required=True)


@cache  # with the options' validators, which take longer to make than to use
def options_of(plugin: type) -> Mapping[str, Option]:
    scope = getattr(plugin.__init__, "__globals__", {})  # type: ignore[misc]
    options = {}
    for parameter in constructor_parameters(plugin):
        if parameter.kind is parameter.KEYWORD_ONLY:
            hint = Any if parameter.annotation is parameter.empty else parameter.annotation
            # One at a time: the other parameters' types may be imported for type checkers only.
            holder = types.SimpleNamespace(__annotations__={"option": hint})
            try:
                hint = typing.get_type_hints(holder, scope, include_extras=True)["option"]
            except NameError as error:
                where = f"{plugin.__name__}'s option {parameter.name!r}"
                raise StylekitError(f"The type of {where} is unknown: {error}") from error
            required = parameter.default is parameter.empty
            options[parameter.name] = Option(parameter.name, hint, parameter.default, required)
    return options


def read_value(option: Option, layers: Sequence[Layer]) -> Any:
    """The last layer's value, checked against the option's type, with its paths made absolute."""
    layer = layers[-1]
    if option.removable and (layer.value is False or layer.value is None):
        return None
    value = str(layer.value) if isinstance(layer.value, Path) else layer.value
    if isinstance(value, Patch) and len(layers) > 1:
        inherited = read_value(option, layers[:-1])
        value = {**inherited, **value} if isinstance(inherited, dict) else value
    # A name or a folder, as a pretrained model is given: the folder, if there is one.
    either = {str, Path} <= set(option.types) and isinstance(value, str)
    if either and value.isprintable() and (folder := _anchor(Path(value), layer.folder)).is_dir():
        return folder
    try:
        # Strict, so that `true` is no number; through JSON, so that a string is still a path.
        checked = option.validator.validate_json(
            json.dumps(value, default=_plain, allow_nan=False), strict=True
        )
    except pydantic.ValidationError as error:
        problems = " or ".join(dict.fromkeys(problem["msg"] for problem in error.errors()))
        problems = problems.replace(" or Input should be", " or").replace("Input", "The value")
        problems = problems.removeprefix("Value error, ")
        raise layer.error(f"{problems}, not {value!r}.") from error
    except pydantic.PydanticUserError as error:
        raise layer.error(f"A recipe cannot give a value of type {option.annotation}.") from error
    except ValueError as error:
        raise layer.error(f"Numbers must be finite, not {value!r}.") from error
    except StylekitError as error:  # from the type's own validator
        raise layer.error(str(error)) from error
    try:
        return str(checked) if either else _anchor(checked, layer.folder)
    except StylekitError as error:
        raise layer.error(str(error)) from error


def read_options(
    plugin: type,
    layers: Sequence[Layer],
    files: Sequence[PluginFile] = (),
    reserved: Iterable[str] = (),
) -> dict[str, Any]:
    """Every option of a class, from the layers of its table or from its defaults.

    `reserved` are the table's other keys, which the caller reads.
    """
    options = options_of(plugin)
    check_keys(layers, [*options, *reserved])
    if reader := getattr(plugin, "_read_sections", None):  # its options are a recipe's sections
        return reader(layers, files)
    values = {}
    for name, option in options.items():
        given = under(layers, name)
        if option.required and not given:
            raise layers[-1].error(f"The key {name!r} is required.")
        last = given[-1].value if given else option.default
        if not (registry := option.registry):
            values[name] = read_value(option, given) if given else option.default
        elif option.removable and (last is False or last is None):
            values[name] = None
        elif option.is_list:
            values[name] = _read_parts(registry, given, option, files)
        else:
            default = option.default if isinstance(option.default, Part) else None
            values[name] = read_part(registry, given, default, files)
    return values


def _read_parts(
    registry: Registry, layers: Sequence[Layer], option: Option, files: Sequence[PluginFile]
) -> list[Part[Any]]:
    """A list replaces the one before. A table changes items by their numbers, counted from 1."""
    if not option.required:
        default = to_toml(list(option.default or ()))
        layers = [Layer(default, "the default", Path.cwd(), option.name), *layers]
    items: dict[str, list[Layer]] = {}
    for layer in layers:
        if isinstance(layer.value, list) or layer.value is False:
            layer = replace(layer, value=dict(entries(layer.value or [])))
            items = {number: [] for number in layer.value}
        elif not (items and isinstance(layer.value, dict)):
            raise layer.error(f"Expected a list of {registry.plural}, not {layer.value!r}.")
        check_keys([layer], list(items))
        for number in layer.value:
            items[number].append(layer[number])
    return [read_part(registry, each, None, files) for each in items.values()]


def keyed_parts(value: Any, key: str = "") -> Iterator[tuple[str, Part[Any]]]:
    """Each plugin within an option's value, with its dotted key. An inner one comes first."""
    if isinstance(value, Part):
        yield from keyed_parts(dict(value.options), key)
        yield key, value
    elif isinstance(value, Labelled):
        yield from keyed_parts({label: part for label, (part, _) in value.items()}, key)
    elif isinstance(value, dict | list):
        for name, inner in entries(value):
            yield from keyed_parts(inner, f"{key}.{name}")


def entries(value: dict[str, Any] | list[Any]) -> Iterable[tuple[str, Any]]:
    """A table's entries, or a list's under the numbers by which a dotted key names them."""
    if isinstance(value, dict):
        return value.items()
    return [(str(number), item) for number, item in enumerate(value, 1)]


def walk(table: Any, within: str = "") -> Iterator[tuple[str, Any]]:
    """Every dotted key of a table as a recipe spells it, at any depth, with its value."""
    for name, value in entries(table) if isinstance(table, dict | list) else ():
        key = f"{within}.{name}" if within else name
        yield key, value
        yield from walk(value, key)


def read_part(
    registry: Registry,
    layers: Sequence[Layer],
    default: Part[Any] | None,
    files: Sequence[PluginFile],
    reserved: Iterable[str] = (),
) -> Part[Any]:
    """A plugin's table. Layers merge, except that a different `name` starts afresh."""
    first = Layer({}, "the default", Path.cwd(), registry.kind)
    if default:
        first = replace(first, value={"name": default.name, **default.options})
    if registry is systems:
        layers = [each for layer in layers for each in with_ancestors(layer, files)]
    kept = [first]
    for layer in layers:
        if layer.value is False and layer is not layers[-1]:  # removed, and brought back later
            kept = [first]
            continue
        if isinstance(layer.value, str):
            layer = replace(layer, value={"name": layer.value})
        check_table(layer)
        names = under([*kept, layer], "name")
        kept = [*kept, layer] if not names or names[0].value == names[-1].value else [layer]
    if not (names := under(kept, "name")):
        valid = choices("", registry.names(files))
        raise kept[-1].error(f"The key 'name' is required. {valid}")
    name = read_value(NAME, names)
    plugin = find_plugin(registry, name, names[-1], files)
    return Part(registry, name, read_options(plugin, kept, files, ["name", *reserved]), files)


def find_plugin(registry: Registry, name: str, layer: Layer, files: Sequence[PluginFile]) -> type:
    try:
        return registry.get(name, files)
    except StylekitError as error:
        is_recipe = registry is systems and name in shipped_recipes()
        advice = f' For the recipe, write {{ extends = "{name}" }}.' if is_recipe else ""
        raise UnknownPlugin(*layer.error(f"{error}{advice}").args) from error


def check_table(layer: Layer) -> None:
    if not isinstance(layer.value, dict):
        raise layer.error(f"Expected a table, not {layer.value!r}.")


def check_keys(layers: Iterable[Layer], valid: Sequence[str]) -> None:
    for layer in layers:
        check_table(layer)
        for key in layer.value:
            if key not in valid:
                raise UnknownKey(*layer[key].error(f"Unknown key. {choices(key, valid)}").args)


def to_toml(value: Any, place: Callable[[Path], Path] = Path) -> Any:
    """An option's value as a recipe would spell it. `place` may move each path."""
    if isinstance(value, Part):
        return {"name": value.name, **to_toml(dict(value.options), place)}
    if isinstance(value, Labelled):
        return {
            label: to_toml(settings, place) | labelled_table(label, part, place)
            for label, (part, settings) in value.items()
        }
    if is_dataclass(value) and not isinstance(value, type):
        return to_toml(asdict(value), place)
    if isinstance(value, dict):
        return {str(key): to_toml(item, place) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_toml(item, place) for item in value]
    if isinstance(value, Path):
        return str(place(value))
    if value is None:
        return False
    return pydantic.TypeAdapter(Any).dump_python(value, mode="json")


def labelled_table(
    label: str, part: Part[Any], place: Callable[[Path], Path] = Path
) -> dict[str, Any]:
    """The plugin's name is left out if it is the label."""
    return to_toml(dict(part.options) if part.name == label else part, place)


def _plain(value: Any) -> Any:
    """For JSON: a NumPy number as Python's, and a path as its text."""
    return value.item() if hasattr(value, "item") else str(value)


def _anchor(value: Any, folder: Path) -> Any:
    if isinstance(value, Path):
        if re.search(r"[\x00-\x1f]", str(value)):  # as from "data\train.csv"
            raise StylekitError(f"The path {str(value)!r} has a control character. {BACKSLASHES}")
        return (folder / value.expanduser()).resolve()
    if isinstance(value, dict):
        return {key: _anchor(item, folder) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_anchor(item, folder) for item in value)
    return value
