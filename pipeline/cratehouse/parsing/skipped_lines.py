"""Finds the index lines that Cratehouse can load but Cargo skips as unreadable. Cargo 1.95 confirmed each rule."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from pydantic import AnyUrl

_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")
_LATEST_TIME = "9999-12-30T22:00:00Z"
_ARTIFACT_KIND = re.compile(r"bin(:.*)?|cdylib|staticlib", re.DOTALL)


class _Dependency(msgspec.Struct):
    """A dependency as Cargo reads it from an index line.

    A key may be left out where it has a default here, and may be null only where its type says so.
    """

    name: str
    features: list[str] = []
    optional: bool = False
    default_features: bool = True
    kind: str | None = None
    registry: str | None = None
    public: bool | None = None
    artifact: list[str] | None = None
    bindep_target: str | None = None
    lib: bool = False


class _Line(msgspec.Struct):
    deps: list[_Dependency]
    cksum: str
    features: dict[str, Any] = {}
    pubtime: str | None = None


def why_cargo_skips(value: dict[str, Any]) -> str | None:
    """Returns why Cargo would skip a parsed index line, or None. The line must have passed `record.check`."""
    try:
        return next(_problems(msgspec.convert(value, _Line)), None)
    except msgspec.ValidationError as error:
        return f"Cargo cannot read the line: {error}"


def _problems(line: _Line) -> Iterator[str]:
    if line.pubtime is not None and not (_TIME.fullmatch(line.pubtime) and line.pubtime <= _LATEST_TIME):
        yield f"the pubtime `{line.pubtime}` is not written like 2025-01-31T12:00:00Z"
    for dep in line.deps:
        if dep.registry is not None and not _is_url(dep.registry):
            yield f"the registry of `{dep.name}` is not a URL"
        if dep.public and dep.kind in ("dev", "build"):
            yield f"the {dep.kind}-dependency `{dep.name}` is public"
        if dep.artifact is not None and not _are_artifact_kinds(dep.artifact):
            yield f"the artifact of `{dep.name}` is not valid"
        # A target's name is never blank, and a target's JSON file would have to lie on the user's machine.
        target = None if dep.artifact is None else dep.bindep_target
        if target is not None and (not target.strip() or target.strip().endswith(".json")):
            yield f"the bindep_target of `{dep.name}` is not valid"


def _is_url(text: str) -> bool:
    """Whether Cargo accepts the text as a registry's URL.

    Pydantic parses URLs with the same Rust crate as Cargo. Cargo also wants a slash after the scheme.
    """
    try:
        return str(AnyUrl(text)).partition(":")[2].startswith("/")
    except ValueError:
        return False


def _are_artifact_kinds(kinds: list[str]) -> bool:
    all_and_some_binaries = "bin" in kinds and any(kind.startswith("bin:") for kind in kinds)
    return all(map(_ARTIFACT_KIND.fullmatch, kinds)) and len(set(kinds)) == len(kinds) and not all_and_some_binaries
