"""Parses JSON and TOML values into typed configuration dataclasses."""

from __future__ import annotations

import dataclasses
import math
import typing
from typing import Any, TypeVar

Config = TypeVar("Config")


def parse_config(config_class: type[Config], values: object, key_prefix: str = "") -> Config:
    """Construct `config_class` from a dictionary, recursively.

    Dataclasses that are parsed on the device must use List, Dict and Optional annotations,
    because Python 3.8 evaluates them here.

    Args:
        config_class: The dataclass to construct.
        values: The decoded JSON object or TOML table.
        key_prefix: Prepended to keys in error messages, such as "tuning.".

    Raises:
        ValueError: A key is unknown or missing, or its value has another type.
    """
    if not isinstance(values, dict):
        raise ValueError(f"{key_prefix.rstrip('.') or 'the content'} must be a table of settings")
    annotations = typing.get_type_hints(config_class)
    fields = {
        field.name: field
        for field in dataclasses.fields(config_class)  # type: ignore[arg-type]
    }
    for name in values.keys() - fields.keys():
        raise ValueError(f"unknown setting {key_prefix}{name} (valid keys: {', '.join(fields)})")
    for name, field in fields.items():
        if name not in values and field.default is field.default_factory:
            raise ValueError(f"{key_prefix}{name} is missing")
    return config_class(
        **{
            name: _parse_value(annotations[name], values[name], key_prefix + name)
            for name in values
        }
    )


def _parse_value(annotation: Any, value: object, key: str) -> object:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is Any:
        return value
    if origin is typing.Union:
        return None if value is None else _parse_value(arguments[0], value, key)
    if origin is typing.Literal:
        if value not in arguments:
            raise ValueError(f"{key} must be one of {', '.join(map(str, arguments))}")
        return value
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        return parse_config(annotation, value, key + ".")
    if origin is list and isinstance(value, list):
        return [_parse_value(arguments[0], item, key) for item in value]
    if origin is dict and isinstance(value, dict):
        return {
            name: _parse_value(arguments[1], item, f"{key}.{name}") for name, item in value.items()
        }
    if annotation is float and isinstance(value, (int, float)) and math.isfinite(value):
        return float(value)
    if type(value) is annotation and annotation is not float:
        return value
    raise ValueError(f"{key} must be of type {(origin or annotation).__name__}, not {value!r:.40}")


def check_condition(condition: bool, message: str) -> None:
    """Raise ValueError with `message` unless `condition` is true, to validate a dataclass."""
    if not condition:
        raise ValueError(message)
