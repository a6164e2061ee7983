"""Turns a `Request` for one release's lockfile into the solver's input, and checks it on the way."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np

from cratehouse.common.errors import CratehouseError
from cratehouse.parsing.rust_version import parse_rust_version
from cratehouse.resolution.engine.solver import Member, Root
from cratehouse.resolution.kernel.candidates import UNLIMITED
from cratehouse.resolution.kernel.features import WITH_DEFAULTS, WITHOUT_DEFAULTS
from cratehouse.resolution.kernel.index import INVALID
from cratehouse.resolution.model import Request
from cratehouse.resolution.store.arrays import UNDATED, Array, Arrays, GrowingArrays, rust_number

_EPOCH = datetime(1970, 1, 1)


class NotYetPublished(CratehouseError):
    """Raised when a crate had no release yet at the time that `as_of` asks about."""


def root_of_request(arrays: GrowingArrays, request: Request) -> Root:
    """Returns what the solver starts from for a request: the release, and the options to resolve it with.

    The request's crate must be loaded into `arrays` already.
    """
    as_of = (request.as_of - _EPOCH) // timedelta(microseconds=1) if request.as_of else UNLIMITED
    rust_version, release = _rust_number(request.rust_version), _release_of(arrays, request, as_of)
    if None in request.features:
        raise CratehouseError("`with_features` holds a NULL, which names no feature.")
    if request.features and not arrays.of_releases("flags", [release])[0] & INVALID:
        offered = arrays.features(release)
        for name in request.features:
            if name not in offered:
                raise CratehouseError(
                    f"`{request.crate} {arrays.text_of('version', release)}` has no feature `{name}`."
                )
    names = [arrays.numbers.get(name, 0) for name in request.features]
    member = Member(release, WITH_DEFAULTS if request.default_features else WITHOUT_DEFAULTS, names)
    return Root([member], as_of, rust_version)


def refuse_undated(arrays: Arrays, releases: Array | Sequence[int]) -> None:
    """Raises an error if one of the releases has no publish time, which resolving as of a date needs."""
    if len(undated := np.flatnonzero(arrays.of_releases("published", releases) == UNDATED)):
        raise CratehouseError(
            f"The index gives no publish times for `{arrays.text_of('crate', releases[undated[0]])}`. "
            "Build from an index that has `pubtime`, or add --dump."
        )


def _release_of(arrays: GrowingArrays, request: Request, as_of: int) -> int:
    """Returns the release that a request names, or else the crate's default version at the time `as_of`."""
    crate, version = request.crate, request.version
    releases: Sequence[int] = arrays.releases_of(crate)
    if not releases:
        raise CratehouseError(f"The index has no crate named {'NULL' if crate is None else f'`{crate}`'}.")
    if version is not None and (releases := [arrays.find_release(crate, version)]) == [0]:
        raise CratehouseError(f"`{crate}` has no version `{version}`.")
    if as_of != UNLIMITED:
        refuse_undated(arrays, releases)
        if not (releases := np.array(releases)[arrays.of_releases("published", releases) <= as_of].tolist()):
            title, error = (f"{crate} {version}", CratehouseError) if version else (crate, NotYetPublished)
            raise error(f"`{title}` was not published by {request.as_of}.")
    return releases[0] if len(releases) == 1 else arrays.default_release(releases)


def _rust_number(text: str | None) -> int:
    if text is not None and not parse_rust_version(text):
        raise CratehouseError(f"`{text}` is not a Rust version. Write it as 1.70 or 1.70.0.")
    return rust_number(parse_rust_version(text)) or UNLIMITED
