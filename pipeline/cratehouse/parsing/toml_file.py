"""Reads the TOML files of a Cargo project. They may be TOML 1.1, which Cargo reads and Python's `tomllib` does not."""

from typing import Any, TypeVar

import msgspec
import tomli
import webencodings

Shape = TypeVar("Shape")


class Invalid(Exception):
    """Raised for a TOML file that Cargo would refuse. The message gives the cause, and the caller adds the file."""


def decode(content: bytes) -> str:
    try:
        return str(webencodings.decode(content, "utf-8", "strict")[0])
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Invalid(f"line {line} is not UTF-8") from None


def parse(text: str) -> dict[str, Any]:
    try:
        return tomli.loads(text)
    except (ValueError, RecursionError) as error:
        raise Invalid(str(error)) from None


def convert(fields: object, shape: type[Shape]) -> Shape:
    try:
        return msgspec.convert(fields, shape)
    except msgspec.ValidationError as error:
        raise Invalid(str(error)) from None
