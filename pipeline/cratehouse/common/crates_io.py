"""The URLs of crates.io's index, advisory databases and database dump, and its rule for comparing crate names."""

INDEX = "https://github.com/rust-lang/crates.io-index"
ADVISORIES = "https://github.com/rustsec/advisory-db"
OSV_RECORDS = "https://storage.googleapis.com/osv-vulnerabilities/crates.io/all.zip"
DUMP = "https://static.crates.io/db-dump.tar.gz"

SOURCE_IDS = (f"registry+{INDEX}", "sparse+https://index.crates.io")


def is_official(source: str) -> bool:
    """Whether the `source` of a locked package, or of an advisory, is crates.io."""
    return source.rstrip("/").removesuffix(".git") in SOURCE_IDS


def canonical_name(name: str) -> str:
    """Returns a crate name in lower case with `-` for `_`, since crates.io takes all such spellings as one name."""
    return name.lower().replace("_", "-")
