"""The options of a build. Each is declared here once, for the commands `build` and `serve` and for the flow."""

import inspect
import os
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, replace
from datetime import UTC, datetime, timedelta
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar, get_args

from pydantic import Field

from cratehouse.common import credentials
from cratehouse.common.clock import is_in_the_future
from cratehouse.common.durations import parse_duration, parse_since
from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import (
    GIT,
    HTTP,
    OFFICIAL,
    SAMPLE,
    SAMPLE_IN_MANIFEST,
    SPARSE,
    STORES,
    Schemes,
    is_remote,
    refuse_url,
    store_url,
)
from cratehouse.common.sizes import parse_size
from cratehouse.warehouse import snapshots
from cratehouse.warehouse.layout import DATA_VARIABLE, DataFolder
from cratehouse.warehouse.manifest import Settings

Result = TypeVar("Result")
# A path or a URL.
Location = str | Path

DEFAULT_MEMORY = "3GB"
_LEAST_MEMORY = 10**9
DEFAULT_MIN_AGE, MOST_DAYS = 3, 36_500
_SOURCE_SCHEMES = GIT + SPARSE


def memory_bytes(size: str | None) -> int:
    """Returns the value of `--memory`, or its default, in bytes."""
    budget = parse_size(size or DEFAULT_MEMORY, "--memory")
    if budget < _LEAST_MEMORY:
        raise CratehouseError(f"--memory {size} is too little. Allow at least 1GB.")
    return budget


def kept_for(duration: str | None) -> timedelta:
    """Returns how long `--keep` keeps the last snapshot of each day, which is zero without the option."""
    return parse_duration(duration) if duration else timedelta()


def min_age_days(days: int | str | None) -> int:
    """Returns the value of `--min-age`, or its default, as a number of days."""
    if days is not None and not (re.fullmatch(r"[0-9]{1,5}", str(days)) and int(days) <= MOST_DAYS):
        raise CratehouseError(f"--min-age {days} is not a number of days. Write it like 3.")
    return DEFAULT_MIN_AGE if days is None else int(days)


def start_of_events(since: str | datetime | None) -> datetime | None:
    """Returns the value of `--since` as a time in UTC."""
    if since is None:
        return None
    time = parse_since(str(since)).replace(tzinfo=UTC)
    if is_in_the_future(time):
        raise CratehouseError(f"--since {since} is in the future. Name an earlier time, which is in UTC by default.")
    return time


def _check_pairs(pairs: list[str] | None) -> None:
    """Raises `CratehouseError` for a value of `--registry` that is not URL=SOURCE."""
    for url, _, source in (pair.partition("=") for pair in pairs or ()):
        if not (is_remote(url) and source):
            raise CratehouseError(
                f"--registry {credentials.redact(url)} is not URL=SOURCE. Write it like sparse+https://host/=folder."
            )
        refuse_url(source, "The SOURCE of --registry", _SOURCE_SCHEMES)


def _check_data(data: Location | None) -> None:
    # That is what a script or a deployment passes for a variable that is not set. Its builds would go to ./data.
    if data == "":
        raise CratehouseError("--data is empty. Name a data folder or a URL, or leave the option out.")
    if data:
        store_url(data, "--data", STORES)


def _checked_http_url(address: str | None) -> str | None:
    """Returns the value of `--http-url` in one spelling."""
    if address and not address.lower().startswith(("https://", "http://")):
        raise CratehouseError("--http-url takes an address that starts with https:// or http://.")
    return store_url(address, "--http-url", HTTP) if address else None


def _forgotten(flags: list[str] | None) -> list[str]:
    """Returns the fields of `BuildOptions` that the values of `--forget` name, such as `crates` for `crate`."""
    known = {option.flag: name for name, option in OPTIONS.items() if option.remembered and option.flag}
    for flag in flags or ():
        if flag.removeprefix("--") not in known:
            raise CratehouseError(f"--forget {flag} names no remembered option. Choose from: {', '.join(known)}.")
    return [known[flag.removeprefix("--")] for flag in flags or ()]


@dataclass(frozen=True)
class Option:
    """The declaration of one build option: its flag, its help text, and how its value is checked and kept."""

    # The option as it is typed, such as `--memory SIZE`. Without a leading dash it is the command's argument.
    usage: str
    help: str
    # Whether a successful build stores the value, so that later builds use it too.
    remembered: bool = False
    # Whether the value is remembered by the store of `--data`, and not by the warehouse, so that no copy inherits it.
    of_the_store: bool = False
    # Raises `CratehouseError` for a wrong value.
    check: Callable[[Any], object] = lambda value: None
    # Whether it is a decision about one build, which a schedule must not repeat.
    once: bool = False
    # The schemes of the URLs that it takes beside paths. Any other URL is refused. None if its value is no location.
    opens: Schemes | None = None

    @property
    def flag(self) -> str | None:
        """The flag without its dashes, such as `memory`. None for the positional argument, which has no flag."""
        return self.usage.split()[0].removeprefix("--") if self.usage.startswith("--") else None


@dataclass(frozen=True)
class BuildOptions:
    """The options that were given to one build.

    The Prefect flow takes these fields as positional parameters in this order, so a new field must go last.
    """

    sources: Annotated[
        list[Location] | None,
        Option(
            "[SOURCE]...",
            "A file, folder or archive, a Cargo home, a git index, a `sparse+https://` registry, `crates.io`, "
            "or `sample`. Default: the sources of the last build, or DATA/raw.",
            remembered=True,
            opens=_SOURCE_SCHEMES,
        ),
    ] = None
    data: Annotated[
        Location | None,
        Option(
            "--data DIR|URL",
            "The data folder, or a URL such as s3://BUCKET/PREFIX. Default: CRATEHOUSE_DATA or ./data",
            check=_check_data,
        ),
    ] = None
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
        Location | None, Option("--models DIR", "Your own SQL models, built after ours.", remembered=True, opens=())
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
    http_url: Annotated[
        str | None,
        Option(
            "--http-url ADDRESS",
            "Where readers find the files of `--data URL` over HTTP.",
            remembered=True,
            of_the_store=True,
            check=_checked_http_url,
        ),
    ] = None
    private: Annotated[
        bool,
        Option(
            "--private",
            "With --http-url: also share your projects and private registries.",
            remembered=True,
            of_the_store=True,
        ),
    ] = False
    reset: Annotated[
        list[str] | None,
        Option("--reset MODEL", "Drop the kept rows and the history of one of your models.", once=True),
    ] = None
    since: Annotated[
        str | datetime | None,
        Option(
            "--since TIME|DURATION",
            "In the first build of a git index: take the events since then from its commits. UTC by default.",
            check=start_of_events,
        ),
    ] = None

    @property
    def folder(self) -> DataFolder:
        _check_data(self.data)
        return DataFolder.at(self.data, STORES)

    @property
    def starts_with_the_sample(self) -> bool:
        """Whether the build reads the packaged sample, because no source or data folder is named and ./data is empty.

        An empty data folder that was named does not get the sample, since it may be a volume that failed to mount.
        """
        is_named = self.sources or self.data is not None or os.environ.get(DATA_VARIABLE)
        return not (is_named or self.folder.has_raw or snapshots.retained(self.folder))

    def with_absolute_paths(self) -> Self:
        """Returns these options with absolute paths, and with passwords taken out of URLs.

        The data folder is left out where naming it would keep the build from starting with the sample.
        """
        data = None if self.starts_with_the_sample else self.folder.location
        return replace(self, data=data, **_with_locations(asdict(self), _absolute, SAMPLE))

    def settings(self, remembered: Settings) -> Settings:
        """Merges these options with those that the last build remembered, into what this build uses and remembers.

        An option that is given replaces its own remembered value and no other.
        """
        if (self.http_url or self.private) and not self.folder.url:
            raise CratehouseError(
                "--http-url and --private describe a store. Give --data a URL such as s3://BUCKET/PREFIX."
            )
        given = asdict(self)
        given |= _with_locations(given, lambda text: self.folder.portable(_absolute(text)), SAMPLE_IN_MANIFEST)
        # A text, because the number 0 would be dropped below as an empty value.
        given["min_age"] = None if self.min_age is None else str(min_age_days(self.min_age))
        kept = _still_applying(given["sources"], remembered) if self.sources else remembered
        kept = {name: value for name, value in kept.items() if name not in _forgotten(self.forget)}
        names = (name for name, option in OPTIONS.items() if option.remembered and not option.of_the_store)
        values = {name: given[name] or kept.get(name) for name in names}
        if isinstance(values["advisories"], str):
            values["advisories"] = [values["advisories"]]
        return {
            name: [*dict.fromkeys(value)] if isinstance(value, list | tuple) else value
            for name, value in values.items()
            if value
        }

    def settings_of_the_store(self, remembered: Settings) -> Settings:
        """Merges `--http-url` and `--private` with the values that the store remembers for them."""
        kept = {name: value for name, value in remembered.items() if name not in _forgotten(self.forget)}
        given = {"http_url": _checked_http_url(self.http_url), "private": self.private}
        # `--private` was meant for the readers of one address.
        if (given["http_url"] or kept.get("http_url")) != remembered.get("http_url"):
            kept.pop("private", None)
        return kept | {name: value for name, value in given.items() if value}


OPTIONS: dict[str, Option] = {field.name: get_args(field.type)[1] for field in fields(BuildOptions)}


def check(name: str, value: Any) -> None:
    """Raises `CratehouseError` if the value is wrong for the option whose field in `BuildOptions` is `name`."""
    option = OPTIONS[name]
    option.check(value)
    if value and option.opens is not None:
        for location in [value] if isinstance(value, str | os.PathLike) else value:
            refuse_url(location, f"--{option.flag}" if option.flag else "SOURCE", option.opens)


def as_typed(settings: Settings) -> list[str]:
    """Spells the options that a build saves for later builds as on the command line, such as `--memory 2GB`."""
    return [
        f"--{option.flag}" if value is True else f"--{option.flag} {value}" if option.flag else value
        for name, option in OPTIONS.items()
        if (given := settings.get(name))
        for value in (given if isinstance(given, list) else [given])
    ]


def _with_description(declared: Any, name: str) -> Any:
    """Adds an option's help text to its type, from where Prefect takes it for the form that starts a run."""
    return Annotated[declared, Field(description=OPTIONS[name].help)]


def with_each_option_as_a_parameter(
    function: Callable[..., Result], annotation: Callable[[Any, str], Any] = _with_description
) -> Callable[..., Result]:
    """Wraps a function whose first parameter is `BuildOptions` in one that has a parameter for each option.

    Typer and Prefect learn the options from that signature. `annotation` is given an option's type and name, and
    returns its parameter's annotation.
    """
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


def _still_applying(sources: list[str], remembered: Settings) -> Settings:
    """Returns those of the last build's settings that still apply when this build names these sources.

    `--crate` and `--registry` describe a source, and are dropped when that source is no longer named. The official
    advisory databases, which the source `crates.io` brings with it, stay even when that source is no longer named.
    """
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
    """Checks all the options in `values`, and returns those that hold paths or URLs, with `spell` applied to each.

    A source given as the word "sample" means the packaged sample data. It is replaced by the parameter `sample`.
    """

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
        name: spelled(name, value) if isinstance(value, str | os.PathLike) else [spelled(name, item) for item in value]
        for name, value in values.items()
        if value and OPTIONS[name].opens is not None
    }


def _absolute(location: str) -> str:
    """Returns a path as an absolute one, and a URL without its secrets."""
    if is_remote(location):
        return credentials.hide(location)
    path = Path(location).expanduser().absolute()
    # A symbolic link at the end is not followed, because it may be pointed at a newer file before each refresh.
    return str(path.resolve() if path.name == ".." else path.parent.resolve() / path.name)
