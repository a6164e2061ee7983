"""A `.cargo/config.toml`: the settings that steer what Cargo locks. Its other settings are passed over."""

from typing import Any, Literal

import msgspec

from cratehouse.parsing import toml_file
from cratehouse.parsing.toml_file import Invalid


class _Resolver(msgspec.Struct, rename="kebab"):
    incompatible_rust_versions: Literal["allow", "fallback"] | None = None


class Source(msgspec.Struct, rename="kebab"):
    replace_with: str | None = None
    directory: str | None = None


class _Registry(msgspec.Struct):
    index: str | None = None


class CargoConfig(msgspec.Struct):
    resolver: _Resolver = msgspec.field(default_factory=_Resolver)
    source: dict[str, Source] = {}
    registries: dict[str, _Registry] = {}
    patch: dict[str, dict[str, Any]] = {}
    # Further files, whose settings yield to this one's.
    include: list[str | dict[str, Any]] = []


def parse_config(content: bytes) -> CargoConfig:
    """Raises `Invalid`."""
    fields = toml_file.parse(toml_file.decode(content))
    config = toml_file.convert(fields, CargoConfig)
    if not all(isinstance(each, str) or isinstance(each.get("path"), str) for each in config.include):
        raise Invalid("an entry of `include` has no `path`")
    return config
