"""Parses the settings in a `.cargo/config.toml` that steer what Cargo locks, and ignores the others."""

import re
from datetime import timedelta
from typing import Any, Literal

import msgspec

from cratehouse.parsing import toml_file
from cratehouse.parsing.toml_file import Invalid

# The units of a time span, as Cargo counts them.
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800, "month": 2_629_746}


class _Resolver(msgspec.Struct, rename="kebab"):
    incompatible_rust_versions: Literal["allow", "fallback"] | None = None
    incompatible_publish_age: Literal["allow", "deny"] | None = None
    lockfile_path: str | None = None


class _Source(msgspec.Struct, rename="kebab"):
    replace_with: str | None = None
    directory: str | None = None


class _Registry(msgspec.Struct, rename="kebab"):
    index: str | None = None
    min_publish_age: str | None = None


class _AllRegistries(msgspec.Struct, rename="kebab"):
    global_min_publish_age: str | None = None


class CargoConfig(msgspec.Struct):
    resolver: _Resolver = msgspec.field(default_factory=_Resolver)
    source: dict[str, _Source] = {}
    registry: _AllRegistries = msgspec.field(default_factory=_AllRegistries)
    registries: dict[str, _Registry] = {}
    patch: dict[str, dict[str, Any]] = {}
    # Further files, whose settings yield to this one's.
    include: list[str | dict[str, Any]] = []

    def min_publish_ages(self) -> dict[str, timedelta]:
        """Returns the minimum publish age of each registry by its name, or raises `Invalid`.

        The empty name stands for every other registry.
        """
        texts = {name: registry.min_publish_age for name, registry in self.registries.items()}
        texts[""] = self.registry.global_min_publish_age
        return {name: _time_span(text) for name, text in texts.items() if text is not None}


def parse_config(content: bytes) -> CargoConfig:
    """Parses one `.cargo/config.toml`. Raises `Invalid` if it cannot be read."""
    fields = toml_file.parse(toml_file.decode(content))
    config = toml_file.convert(fields, CargoConfig)
    if not all(isinstance(entry, str) or isinstance(entry.get("path"), str) for entry in config.include):
        raise Invalid("an entry of `include` has no `path`")
    path = config.resolver.lockfile_path
    if path is not None and not re.fullmatch(r"([^{}]*/)?Cargo\.lock", path):
        raise Invalid(f"`{path}` is no `lockfile-path`, which must end in Cargo.lock and have no braces")
    return config


def _time_span(text: str) -> timedelta:
    if not (found := re.fullmatch(rf"([0-9]{{1,7}}) ?({'|'.join(_SECONDS)})s?|0", text)):
        raise Invalid(f'`{text}` is no publish age. Write it like "14 days"')
    return timedelta(seconds=int(found[1]) * _SECONDS[found[2]] if found[1] else 0)
