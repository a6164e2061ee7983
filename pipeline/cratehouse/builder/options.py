"""The options of a build. Each is declared here once, for the commands `build` and `serve` and for the flow."""

import inspect
import os
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, replace
from datetime import timedelta
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar, get_args

from pydantic import ByteSize, TypeAdapter, ValidationError

from cratehouse.common import credentials
from cratehouse.common.durations import parse_duration
from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import (
    GIT,
    HTTP,
    OFFICIAL,
    SAMPLE,
    SAMPLE_IN_MANIFEST,
    SPARSE,
    Schemes,
    is_remote,
    refuse_url,
)
from cratehouse.warehouse import snapshots
from cratehouse.warehouse.layout import DATA_VARIABLE, DataFolder
from cratehouse.warehouse.manifest import Settings

Result = TypeVar("Result")
# A path or a URL.
Location = str | Path

DEFAULT_MEMORY = "3GB"
_LEAST_MEMORY = 10**9
DEFAULT_MIN_AGE, MOST_DAYS = 3, 36_500


def memory_bytes(size: str | None) -> int:
    try:
        budget = int(TypeAdapter(ByteSize).validate_python(size or DEFAULT_MEMORY))
    except ValidationError:
        raise CratehouseError(f"--memory {size} is not a size. Write it like 2GB or 1500MB.") from None
    if budget < _LEAST_MEMORY:
        raise CratehouseError(f"--memory {size} is too little. Allow at least 1GB.")
    return budget


def kept_for(duration: str | None) -> timedelta:
    return parse_duration(duration) if duration else timedelta()


def min_age_days(days: int | str | None) -> int:
    if days is not None and not (re.fullmatch(r"[0-9]{1,5}", str(days)) and int(days) <= MOST_DAYS):
        raise CratehouseError(f"--min-age {days} is not a number of days. Write it like 3.")
    return DEFAULT_MIN_AGE if days is None else int(days)


def _check_pairs(pairs: list[str] | None) -> None:
    for url, _, source in (pair.partition("=") for pair in pairs or ()):
        if not (is_remote(url) and source):
            raise CratehouseError(
                f"--registry {credentials.redact(url)} is not URL=SOURCE. Write it like sparse+https://host/=folder."
            )
        refuse_url(source, "The SOURCE of --registry", OPTIONS["sources"].opens)


def _forgotten(flags: list[str] | None) -> list[str]:
    """The fields of the options that `--forget` names."""
    known = {option.flag: name for name, option in OPTIONS.items() if option.remembered and option.flag}
    for flag in flags or ():
        if flag.removeprefix("--") not in known:
            raise CratehouseError(f"--forget {flag} names no remembered option. Choose from: {', '.join(known)}.")
    return [known[flag.removeprefix("--")] for flag in flags or ()]


@dataclass(frozen=True)
class Option:
    # As it is typed, such as `--memory SIZE`. Without a leading dash it is the command's argument.
    usage: str
    help: str
    # Whether a successful build stores the value, so that later builds use it too.
    remembered: bool = False
    # Raises `CratehouseError` for a wrong value.
    check: Callable[[Any], object] = lambda value: None
    # Whether it is a decision about one build, which a schedule must not repeat.
    once: bool = False
    # For a `Location`, the schemes of the URLs that it takes beside paths. Any other URL is refused.
    opens: Schemes = ()

    @property
    def flag(self) -> str | None:
        return self.usage.split()[0].removeprefix("--") if self.usage.startswith("--") else None


@dataclass(frozen=True)
class BuildOptions:
    """The flow takes these in this order, so a new one goes last."""

    sources: Annotated[
        list[Location] | None,
        Option(
            "[SOURCE]...",
            "A file, folder or archive, a Cargo home, a git index, a `sparse+https://` registry, `crates.io`, "
            "or `sample`. Default: the sources of the last build, or DATA/raw.",
            remembered=True,
            opens=(*GIT, *SPARSE),
        ),
    ] = None
    data: Annotated[Location | None, Option("--data DIR", "The data folder. Default: CRATEHOUSE_DATA or ./data")] = None
    crates: Annotated[
        list[str] | None, Option("--crate NAME", "With a sparse registry: a crate to start from.", remembered=True)
    ] = None
    advisories: Annotated[
        list[Location] | Location | None,
        Option(
            "--advisories PATH|URL", "RustSec's database, or OSV records. May be repeated.", remembered=True, opens=GIT
        ),
    ] = None
    dump: Annotated[
        Location | None, Option("--dump PATH|URL", "The crates.io database dump.", remembered=True, opens=HTTP)
    ] = None
    models: Annotated[
        Location | None, Option("--models DIR", "Your own SQL models, built after ours.", remembered=True)
    ] = None
    memory: Annotated[
        str | None,
        Option("--memory SIZE", f"A memory budget. Default: {DEFAULT_MEMORY}.", remembered=True, check=memory_bytes),
    ] = None
    strict: Annotated[bool, Option("--strict", "Fail on any rejected record.")] = False
    allow_shrink: Annotated[
        bool, Option("--allow-shrink", "Accept that more than 10% of the crates or advisories are gone.", once=True)
    ] = False
    dask: Annotated[
        str | None, Option("--dask ADDRESS", "Normalize and resolve on a Dask cluster that shares the data folder.")
    ] = None
    accept_history_loss: Annotated[
        bool,
        Option("--accept-history-loss", "Go on although a damaged part of the history cannot be restored.", once=True),
    ] = False
    registries: Annotated[
        list[str] | None,
        Option("--registry URL=SOURCE", "Which registry a source is a copy of.", remembered=True, check=_check_pairs),
    ] = None
    projects: Annotated[
        list[Location] | None,
        Option(
            "--projects PATH|URL", "Your own lockfile, folder or git repository to watch.", remembered=True, opens=GIT
        ),
    ] = None
    forget: Annotated[
        list[str] | None,
        Option("--forget OPTION", "Drop a remembered option, such as `projects`.", check=_forgotten, once=True),
    ] = None
    keep: Annotated[
        str | None,
        Option(
            "--keep DURATION",
            "Also keep the last snapshot of each day for that long, such as `30d`.",
            remembered=True,
            check=kept_for,
        ),
    ] = None
    exclude: Annotated[
        list[str] | None,
        Option("--exclude GLOB", "Folders to leave out of --projects, as in .gitignore.", remembered=True),
    ] = None
    min_age: Annotated[
        int | str | None,
        Option(
            "--min-age DAYS", "A fix brings in no younger release. Default: 3.", remembered=True, check=min_age_days
        ),
    ] = None

    @property
    def folder(self) -> DataFolder:
        return DataFolder.at(self.data)

    @property
    def starts_with_the_sample(self) -> bool:
        """Whether nothing is named and nothing is there. An empty data folder that was named may be a lost volume."""
        is_named = self.sources or self.data is not None or os.environ.get(DATA_VARIABLE)
        return not (is_named or self.folder.has_raw or snapshots.retained(self.folder))

    def with_absolute_paths(self) -> Self:
        """The same options with absolute paths, and with passwords taken out of URLs.

        The data folder is left out where naming it would keep the build from starting with the sample.
        """
        data = None if self.starts_with_the_sample else self.folder.root
        return replace(self, **_with_locations(asdict(self) | {"data": data}, _absolute, SAMPLE))

    def settings(self, remembered: Settings) -> Settings:
        """What this build uses and remembers. An option that is given replaces its own remembered value only."""
        given = asdict(self)
        given |= _with_locations(given, lambda text: self.folder.portable(_absolute(text)), SAMPLE_IN_MANIFEST)
        # As a text, zero is told from no value.
        given["min_age"] = None if self.min_age is None else str(min_age_days(self.min_age))
        kept = _beside(given["sources"], remembered) if self.sources else remembered
        kept = {name: value for name, value in kept.items() if name not in _forgotten(self.forget)}
        values = ((name, given[name] or kept.get(name)) for name, option in OPTIONS.items() if option.remembered)
        values = ((name, [each] if name == "advisories" and isinstance(each, str) else each) for name, each in values)
        return {
            name: [*dict.fromkeys(each)] if isinstance(each, list | tuple) else each for name, each in values if each
        }


_TYPES = {field.name: field.type for field in fields(BuildOptions)}
OPTIONS: dict[str, Option] = {name: get_args(declared)[1] for name, declared in _TYPES.items()}


def check(name: str, value: Any) -> None:
    """Raises `CratehouseError` if the option with this field's name cannot take the value."""
    option = OPTIONS[name]
    option.check(value)
    if value and _is_location(name):
        for each in [value] if isinstance(value, str | os.PathLike) else value:
            refuse_url(each, f"--{option.flag}" if option.flag else "SOURCE", option.opens)


def _is_location(name: str) -> bool:
    return bool({Path, list[Location]} & {*get_args(get_args(_TYPES[name])[0])})


def as_typed(settings: Settings) -> list[str]:
    """Each remembered value as it stands on the command line."""
    return [
        f"--{option.flag} {value}" if option.flag else value
        for name, option in OPTIONS.items()
        if (given := settings.get(name))
        for value in (given if isinstance(given, list) else [given])
    ]


def with_each_option_as_a_parameter(
    function: Callable[..., Result], annotation: Callable[[Any, str], Any] = lambda type, name: type
) -> Callable[..., Result]:
    """`function` takes `BuildOptions` first. Typer and Prefect read signatures, so each option gets a parameter."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.signature(function)
    parameters = [
        inspect.Parameter(
            field.name, kind, default=field.default, annotation=annotation(get_args(field.type)[0], field.name)
        )
        for field in fields(BuildOptions)
    ]
    signature = signature.replace(parameters=[*parameters, *list(signature.parameters.values())[1:]])

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Result:
        given = signature.bind(*args, **kwargs).arguments
        return function(BuildOptions(**{name: given.pop(name) for name in OPTIONS if name in given}), **given)

    call.__signature__ = signature  # type: ignore[attr-defined]
    call.__annotations__ = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    return call


def _beside(sources: list[str], remembered: Settings) -> Settings:
    """What still holds with these sources. `--crate` and `--registry` describe a source, and go when it goes."""
    has_sparse = any(source.startswith("sparse+") for source in sources)
    kept = remembered | {
        "crates": remembered.get("crates") if has_sparse else None,
        "registries": [pair for pair in remembered.get("registries") or () if pair.partition("=")[2] in sources],
    }
    # The advisories that came with the official index stay, as they would if they had been named.
    if OFFICIAL in (remembered.get("sources") or ()) and OFFICIAL not in sources:
        kept["advisories"] = kept.get("advisories") or OFFICIAL
    return kept


def _with_locations(values: dict[str, Any], spell: Callable[[str], str], sample: str) -> dict[str, Any]:
    """The options that hold locations, each checked and then spelled anew. `sample` is the sample's spelling."""

    def spelled(name: str, location: str | os.PathLike[str]) -> str:
        if name != "sources" or location != SAMPLE:
            return spell(os.fspath(location))
        if Path(SAMPLE).exists():
            raise CratehouseError(
                f"`{SAMPLE}` means the sample in the package, but there is also {Path(SAMPLE).absolute()}. "
                f"Write ./{SAMPLE} for that path, or build from another working directory."
            )
        return sample

    for name, value in values.items():
        check(name, value)
    pairs = (pair.partition("=") for pair in values["registries"] or ())
    registries = [f"{credentials.redact(url)}={spelled('sources', source)}" for url, _, source in pairs]
    return {"registries": registries or None} | {
        name: spelled(name, value) if isinstance(value, str | os.PathLike) else [spelled(name, each) for each in value]
        for name, value in values.items()
        if value and _is_location(name)
    }


def _absolute(location: str) -> str:
    if is_remote(location):
        return credentials.hide(location)
    path = Path(location).expanduser().absolute()
    # The last link is kept, because it may be pointed at a newer file before each refresh.
    return str(path.resolve() if path.name == ".." else path.parent.resolve() / path.name)
