"""The CSV files of a dump that are read, and the columns taken from each. All others are ignored."""

from dataclasses import dataclass

from cratehouse.parsing.postgres_csv import Column


@dataclass(frozen=True)
class CsvFile:
    """The columns to read from one CSV file of the crates.io dump. If `needed`, a dump without the file is refused."""

    columns: dict[str, Column]
    needed: bool = True
    # Arrow reads up to 32 blocks of this size ahead, so it is no larger than the file's records need.
    largest_record: int = 4 << 20


_NUMBER = Column("whole number")
_NAME = Column("text")
_TEXT = Column("text", nullable=True)
_EXTRA_TEXT = Column("text", nullable=True, needed=False)
_CRATES = {"id": _NUMBER, "name": _NAME, "description": _TEXT, "repository": _TEXT}

FILES = {
    # A record of this file holds the crate's README.
    "crates": CsvFile(_CRATES | {"homepage": _EXTRA_TEXT, "documentation": _EXTRA_TEXT}, largest_record=32 << 20),
    "versions": CsvFile(
        {
            "id": _NUMBER,
            "crate_id": _NUMBER,
            "num": _NAME,
            "created_at": Column("timestamp"),
            "license": _TEXT,
            "crate_size": Column("whole number", nullable=True),
            "downloads": _NUMBER,
            "published_by": Column("whole number", nullable=True, needed=False),
        }
    ),
    "crate_downloads": CsvFile({"crate_id": _NUMBER, "downloads": _NUMBER}),
    "crate_owners": CsvFile(
        {"crate_id": _NUMBER, "owner_id": _NUMBER, "owner_kind": Column("whole number", choices=(0, 1))}
    ),
    "users": CsvFile({"id": _NUMBER, "gh_login": Column("text", nullable=True, successor="username")}),
    "teams": CsvFile({"id": _NUMBER, "login": _TEXT}),
    "version_downloads": CsvFile({"version_id": _NUMBER, "downloads": _NUMBER}, needed=False),
    "keywords": CsvFile({"id": _NUMBER, "keyword": _NAME}, needed=False),
    "crates_keywords": CsvFile({"crate_id": _NUMBER, "keyword_id": _NUMBER}, needed=False),
    "categories": CsvFile({"id": _NUMBER, "slug": _NAME}, needed=False),
    "crates_categories": CsvFile({"crate_id": _NUMBER, "category_id": _NUMBER}, needed=False),
}
