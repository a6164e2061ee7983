"""A `.cargo/config.toml`: the settings that steer what Cargo locks. Its other settings are passed over."""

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


class Source(msgspec.Struct, rename="kebab"):
    replace_with: str | None = None
    directory: str | None = None


class _Registry(msgspec.Struct, rename="kebab"):
    index: str | None = None
    min_publish_age: str | None = None


class _AllRegistries(msgspec.Struct, rename="kebab"):
    global_min_publish_age: str | None = None


class CargoConfig(msgspec.Struct):
    resolver: _Resolver = msgspec.field(default_factory=_Resolver)
    source: dict[str, Source] = {}
    registry: _AllRegistries = msgspec.field(default_factory=_AllRegistries)
    registries: dict[str, _Registry] = {}
    patch: dict[str, dict[str, Any]] = {}
    # Further files, whose settings yield to this one's.
    include: list[str | dict[str, Any]] = []

    def min_publish_ages(self) -> dict[str, timedelta]:
        """By the registry's name. The empty name stands for every other registry. Raises `Invalid`."""
        texts = {name: each.min_publish_age for name, each in self.registries.items()}
        texts[""] = self.registry.global_min_publish_age
        return {name: _time_span(text) for name, text in texts.items() if text is not None}


def parse_config(content: bytes) -> CargoConfig:
    """Raises `Invalid`."""
    fields = toml_file.parse(toml_file.decode(content))
    config = toml_file.convert(fields, CargoConfig)
    if not all(isinstance(each, str) or isinstance(each.get("path"), str) for each in config.include):
        raise Invalid("an entry of `include` has no `path`")
    path = config.resolver.lockfile_path
    if path is not None and not re.fullmatch(r"([^{}]*/)?Cargo\.lock", path):
        raise Invalid(f"`{path}` is no `lockfile-path`, which must end in Cargo.lock and have no braces")
    return config


def _time_span(text: str) -> timedelta:
    if not (found := re.fullmatch(rf"([0-9]{{1,7}}) ?({'|'.join(_SECONDS)})s?|0", text)):
        raise Invalid(f'`{text}` is no publish age. Write it like "14 days"')
    return timedelta(seconds=int(found[1]) * _SECONDS[found[2]] if found[1] else 0)
