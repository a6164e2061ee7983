"""Files that often lie in an index and hold no release, such as its README and its `config.json`."""

import re

import msgspec

from cratehouse.common.errors import CratehouseError
from cratehouse.common.index_layout import index_path_of

_COMPANION = re.compile(
    r"\..*|(readme|licen[cs]e|copying|notice|changelog)([-.].*)?|.*\.md|thumbs\.db|desktop\.ini|cachedir\.tag"
    r"|downloads\.csv"
    # Cargo's tokens would otherwise be copied into `rejects`, from a folder or archive that holds a Cargo home.
    r"|credentials(\.toml)?",
    re.IGNORECASE,
)
_RECORD_START = re.compile(r"[\s\[]*\{")


def is_companion(path: str, head: str) -> bool:
    """Whether a file, whose text begins with `head`, is a README or the like and holds no release."""
    name = path.rpartition("/")[2]
    if not _COMPANION.fullmatch(name) or _RECORD_START.match(head):
        return False
    # `readme` and `license` are crates too, and damage to their files must not pass unseen.
    return not is_named_for_a_crate(path)


def is_named_for_a_crate(path: str) -> bool:
    """Whether this is the path of a crate's file in an index, or of a release's `.crate.json` in a mirror."""
    return path.endswith(".crate.json") or f"/{path}".endswith(f"/{index_path_of(path.rpartition('/')[2])}")


def is_config(path: str, head: str) -> bool:
    return path.rpartition("/")[2] == "config.json" and '"vers"' not in head


class _Config(msgspec.Struct):
    dl: str | None = None


def download_address(path: str, content: str) -> str | None:
    """Returns the `dl` of a registry's `config.json`, which says where its crates are downloaded from."""
    try:
        return msgspec.json.decode(content, type=_Config).dl
    except (msgspec.DecodeError, UnicodeEncodeError) as error:
        raise CratehouseError(f"{path} is not a registry's config.json: {error}. Repair or remove it.") from error
