"""What the user asked of one build, and how that combines with what the last one remembered."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from pydantic import ByteSize, TypeAdapter, ValidationError

from cratehouse import crates_io, credentials
from cratehouse.errors import CratehouseError
from cratehouse.layout import DataFolder
from cratehouse.manifest import Settings

OFFICIAL = "crates.io"
DEFAULT_MEMORY = "3GB"
_LEAST_MEMORY = 10**9
_OPTIONS = {
    "crates": "--crate",
    "advisories": "--advisories",
    "dump": "--dump",
    "models": "--models",
    "memory": "--memory",
}

Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Request:
    data: DataFolder
    given: Settings
    strict: bool = False
    allow_shrink: bool = False

    @classmethod
    def of(
        cls,
        sources: Sequence[Location] | None = None,
        data: Location | None = None,
        *,
        crates: Sequence[str] | None = None,
        advisories: Location | None = None,
        dump: Location | None = None,
        models: Location | None = None,
        memory: str | None = None,
        strict: bool = False,
        allow_shrink: bool = False,
    ) -> "Request":
        folder = DataFolder.at(data)
        memory_bytes(memory)
        given = Settings(
            sources=tuple(dict.fromkeys(_spell(source, folder) for source in sources or ())),
            crates=tuple(sorted(set(crates or ()))),
            advisories=_spell(advisories, folder) if advisories else None,
            dump=_spell(dump, folder) if dump else None,
            models=_spell(models, folder) if models else None,
            memory=memory,
        )
        return cls(folder, given, strict, allow_shrink)

    def settings(self, remembered: Settings) -> Settings:
        if self.given.sources:
            return self.given
        given = {name: value for name, value in msgspec.structs.asdict(self.given).items() if value}
        return msgspec.structs.replace(remembered, **given)


def dropped(remembered: Settings, settings: Settings) -> list[str]:
    """What was remembered and no longer is, spelled as on the command line."""
    gone = [source for source in remembered.sources if source not in settings.sources]
    for field, option in _OPTIONS.items():
        old, new = getattr(remembered, field), getattr(settings, field)
        if isinstance(old, tuple):
            gone += [f"{option} {value}" for value in old if value not in new]
        elif old and old != new:
            gone.append(f"{option} {old}")
    return gone


def advisories_of(settings: Settings) -> str | None:
    """The official index comes with the RustSec database, unless another is named."""
    if settings.advisories == OFFICIAL or (not settings.advisories and OFFICIAL in settings.sources):
        return crates_io.ADVISORIES
    return settings.advisories


def dump_of(settings: Settings) -> str | None:
    return crates_io.DUMP if settings.dump == OFFICIAL else settings.dump


def memory_bytes(size: str | None) -> int:
    try:
        budget = int(TypeAdapter(ByteSize).validate_python(size or DEFAULT_MEMORY))
    except ValidationError:
        raise CratehouseError(f"--memory {size} is not a size. Write it like 2GB or 1500MB.") from None
    if budget < _LEAST_MEMORY:
        raise CratehouseError(f"--memory {size} is too little. Allow at least 1GB.")
    return budget


def is_url(location: str) -> bool:
    """True for `scheme://...` and for git's `user@host:path`."""
    return bool(re.match(r"[A-Za-z][\w+.-]*://|[\w.-]+@[\w.-]+:", location))


def _spell(location: Location, data: DataFolder) -> str:
    text = os.fspath(location)
    if text == OFFICIAL or is_url(text):
        return credentials.hide(text)
    path = Path(text).expanduser().absolute()
    # The last link is kept, because it may be pointed at a newer file before each refresh.
    return data.portable(path.resolve() if path.name == ".." else path.parent.resolve() / path.name)
