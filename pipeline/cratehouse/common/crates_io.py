"""The addresses of the official registry's parts."""

INDEX = "https://github.com/rust-lang/crates.io-index"
ADVISORIES = "https://github.com/rustsec/advisory-db"
OSV_RECORDS = "https://storage.googleapis.com/osv-vulnerabilities/crates.io/all.zip"
DUMP = "https://static.crates.io/db-dump.tar.gz"

SOURCE_IDS = (f"registry+{INDEX}", "sparse+https://index.crates.io")


def is_official(source: str) -> bool:
    """Whether the `source` of a locked package, or of an advisory, is crates.io."""
    return source.rstrip("/").removesuffix(".git") in SOURCE_IDS


def canonical_name(name: str) -> str:
    """crates.io takes a name in any case, and with `-` for `_`, as the same name."""
    return name.lower().replace("_", "-")
