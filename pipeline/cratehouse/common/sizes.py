"""Reads a size that a user wrote, such as `2GB`."""

from pydantic import ByteSize, TypeAdapter, ValidationError

from cratehouse.common.errors import CratehouseError


def parse_size(text: str, what: str) -> int:
    """Returns a size in bytes. `what` names the option or the variable in the message."""
    try:
        return int(TypeAdapter(ByteSize).validate_python(text))
    except ValidationError:
        raise CratehouseError(f"{what} {text} is not a size. Write it like 2GB or 1500MB.") from None
