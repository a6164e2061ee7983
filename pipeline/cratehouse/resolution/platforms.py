"""The platforms that a build can be for, and which of a release's dependencies apply to each."""

import platform
import tomllib
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from cratehouse.common.errors import CratehouseError
from cratehouse.parsing.targets import cfg_expression, evaluate

CFG_FILE = Path(__file__).with_name("targets.toml")


@dataclass(frozen=True)
class Platform:
    """A target that Rust can build for, such as `x86_64-unknown-linux-gnu`."""

    triple: str
    # The lines of `rustc --print cfg --target TRIPLE`.
    cfg: frozenset[str]

    def matches(self, target: str | None) -> bool:
        """Whether a dependency with this `target` is part of a build for the platform."""
        return target is None or _matches(self, target)

    @property
    def os(self) -> str:
        return self._value("target_os")

    @property
    def arch(self) -> str:
        return self._value("target_arch")

    def _value(self, key: str) -> str:
        return next(line.split('"')[1] for line in self.cfg if line.startswith(f"{key}="))


@lru_cache(maxsize=1 << 14)
def _matches(platform: Platform, target: str) -> bool:
    expression = cfg_expression(target)
    return target == platform.triple if expression is None else bool(evaluate(expression, platform.cfg))


class Platforms(NamedTuple):
    """The platform that a package is compiled for, and the one where its build script runs. None means any."""

    target: Platform | None = None
    host: Platform | None = None

    @property
    def number(self) -> int:
        """A number that no other pair has. It is 0 if both are None."""
        triples = [None, *known_platforms()]
        target, host = (triples.index(platform.triple if platform else None) for platform in self)
        return target * len(triples) + host


@cache
def known_platforms() -> dict[str, Platform]:
    """Rust's tier 1 and tier 2 targets, by triple."""
    listed = tomllib.loads(CFG_FILE.read_text(encoding="utf-8"))
    return {triple: Platform(triple, frozenset(values.split())) for triple, values in listed.items()}


def this_machine() -> Platform | None:
    """Returns the platform that this process runs on, or None if it is no tier 1 or tier 2 target of Rust."""
    arch = {"arm64": "aarch64", "riscv64": "riscv64gc", "ppc64le": "powerpc64le"}.get(platform.machine())
    linux = "unknown-linux-gnu" if platform.libc_ver()[0] == "glibc" else "unknown-linux-musl"
    system = {"Linux": linux, "Darwin": "apple-darwin"}.get(platform.system())
    return known_platforms().get(f"{arch or platform.machine()}-{system}")


def find_platform(triple: str) -> Platform:
    if triple not in known_platforms():
        nearest = get_close_matches(triple, known_platforms(), cutoff=0.5) or ["x86_64-unknown-linux-gnu"]
        raise CratehouseError(
            f"`{triple}` is not one of Rust's tier 1 and tier 2 targets. Name one such as {' or '.join(nearest)}."
        )
    return known_platforms()[triple]
