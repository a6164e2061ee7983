"""Parses the file that tells rustup which Rust to use: `rust-toolchain.toml`, or the older `rust-toolchain`."""

import re

import msgspec

from cratehouse.parsing import toml_file

# A channel may end in the machine's triple. `1.80.0-beta` is a pre-release, which Cargo counts as 1.80.0.
_NUMERIC = re.compile(r"(1\.(?:0|[1-9][0-9]{0,5})(?:\.(?:0|[1-9][0-9]{0,5}))?)(?:-[a-z].*)?")


class _Toolchain(msgspec.Struct):
    channel: str = ""


class _File(msgspec.Struct):
    toolchain: _Toolchain = msgspec.field(default_factory=_Toolchain)


def parse_toolchain(content: bytes) -> str | None:
    """Returns the version of Rust that a toolchain file names, or raises `Invalid`.

    The result is None for a channel such as `stable`, which only rustup can look up.
    """
    text = toml_file.decode(content).strip()
    # The older file may hold nothing but the channel.
    channel = (
        text if re.fullmatch(r"[\w.-]+", text) else toml_file.convert(toml_file.parse(text), _File).toolchain.channel
    )
    found = _NUMERIC.fullmatch(channel)
    return found[1] if found else None
