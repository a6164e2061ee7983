"""A made-up registry with the real crate names that the manual's examples use. Its releases are not the real ones."""

from advisory_support import advisory
from support import dep, release


def dated(name, vers, day, *deps, **fields):
    return release(name, vers, *deps, pubtime=f"{day}T12:00:00Z", **fields)


_SERDE = {"default": ["std"], "std": [], "derive": ["dep:serde_derive"]}
_REQWEST_NEEDS = (
    dep("serde", features=["derive"]),
    dep("serde_json", optional=True),
    dep("tokio"),
    dep("derivative", "^2"),
)
_REQWEST = {"default": [], "json": ["dep:serde_json"], "blocking": []}

RELEASES = [
    dated("syn", "1.0.109", "2023-02-24"),
    dated("syn", "2.0.0", "2023-03-17", rust_version="1.71"),
    dated("derivative", "2.2.0", "2021-01-22", dep("syn")),
    dated("serde_derive", "1.0.200", "2023-05-01", dep("syn", "^2")),
    dated("serde", "1.0.100", "2019-09-08", features={"default": ["std"], "std": [], "derive": []}),
    dated("serde", "1.0.200", "2023-05-01", dep("serde_derive", optional=True), features=_SERDE),
    dated("serde_json", "1.0.100", "2023-07-04", dep("serde", default_features=False)),
    dated("libc", "0.2.150", "2019-01-05"),
    dated("tokio", "1.0.0", "2020-12-23", dep("libc", "^0.2"), features={"full": []}),
    dated("time", "0.1.45", "2019-11-20", dep("libc", "^0.2")),
    dated("time", "0.3.36", "2023-04-10"),
    dated("chrono", "0.4.19", "2020-09-30", dep("time", "^0.1")),
    dated("chrono", "0.4.38", "2024-04-15"),
    dated("rand", "0.4.6", "2019-01-26"),
    dated("rand", "0.8.5", "2022-02-14"),
    dated("tempdir", "0.3.7", "2019-03-21", dep("rand", "^0.4"), dep("time", "^0.1")),
    dated("reqwest", "0.12.0", "2024-03-20", *_REQWEST_NEEDS, features=_REQWEST, rust_version="1.63"),
    dated("ring", "0.13.5", "2019-01-01", yanked=True),
    dated("cookie", "0.11.0", "2019-02-01", dep("ring", "^0.13")),
    dated("libz-sys", "1.1.0", "2020-08-18", links="z"),
    dated("zlib-sys", "0.1.0", "2020-08-19", links="z"),
]
HIJACKED = [
    dated("slices", "0.3.9", "2021-09-01"),
    dated("payload", "1.0.0", "2023-08-20"),
    dated("slices", "0.3.10", "2023-08-21", dep("payload")),
]
ADVISORIES = [advisory("RUSTSEC-2020-0071", "time", patched=[">= 0.2.23"], title="Potential segfault")]
