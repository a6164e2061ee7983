"""Writes a made-up crates.io database dump of any size, in the documented layout.

python benchmarks/dump.py db-dump.tar.gz [VERSIONS]
"""

import gzip
import io
import sys
import tarfile
import tempfile
from pathlib import Path

import duckdb

_TOP = "2026-01-01-020000"
_SETUP = """
    CREATE MACRO stamp(n) AS
        strftime(TIMESTAMP '2015-01-01' + to_microseconds((hash(n) % 340000000000000)::BIGINT), '%Y-%m-%d %H:%M:%S.%f')
        || '+00';
    CREATE MACRO prose(n, lines) AS repeat('A line, with "quotes" and ' || md5(n::TEXT) || chr(10), lines::INTEGER);
    CREATE TABLE names AS
        SELECT row_number() OVER (ORDER BY crate) AS id, crate FROM (SELECT DISTINCT crate FROM releases);
    CREATE VIEW people AS SELECT range AS id FROM range(60000);
"""
# A readme has 4 kB on average, and one in 20,000 has 3 MB.
_FILES = {
    "categories": "SELECT 'Category ' || range AS category, range AS id, 'category-' || range AS slug FROM range(100)",
    "crate_downloads": "SELECT id AS crate_id, hash(id) % 5000000000 AS downloads FROM names",
    "crates": """
        SELECT stamp(id) AS created_at, prose(id, 2) AS description, 'https://docs.example/' || crate AS documentation,
            NULL AS homepage, id, NULL AS max_features, NULL AS max_upload_size, crate AS name,
            prose(id, if(id % 20000 = 0, 50000, hash(id) % 130)) AS readme,
            'https://git.example/' || crate AS repository, 'f' AS trustpub_only, stamp(id) AS updated_at
        FROM names""",
    "crates_categories": "SELECT id % 100 AS category_id, id AS crate_id FROM names",
    "crates_keywords": "SELECT id AS crate_id, (id + range) % 50000 AS keyword_id FROM names, range(3)",
    "crate_owners": """
        SELECT id AS crate_id, stamp(id) AS created_at, NULL AS created_by, id % 60000 AS owner_id, range AS owner_kind
        FROM names, range(2) WHERE range = 0 OR id % 5 = 0""",
    "keywords": "SELECT range AS id, 'keyword-' || range AS keyword FROM range(50000)",
    "teams": "SELECT id, 'github:org:team-' || id AS login, 'Team' AS name FROM people",
    "users": "SELECT id AS gh_id, 'user-' || id AS gh_login, id, NULL AS name, 'user-' || id AS username FROM people",
    "versions": """
        SELECT '{}' AS bin_names, '{a,b}' AS categories, names.id AS crate_id, hash(n) % 999999 AS crate_size,
            stamp(n) AS created_at, prose(names.id, 2) AS description, NULL AS documentation,
            hash(n) % 9999999 AS downloads, '2021' AS edition, '{"default": ["std"], "std": []}' AS features,
            't' AS has_lib, NULL AS homepage, n AS id, '{a,b}' AS keywords, 'MIT OR Apache-2.0' AS license,
            NULL AS links, version AS num, split_part(version, '+', 1) AS num_no_build,
            names.id % 60000 AS published_by, 'https://git.example/' || crate AS repository, NULL AS rust_version,
            '\\x' || sha256(n::TEXT) AS tar_sha256, stamp(n) AS updated_at, 'f' AS yanked
        FROM releases JOIN names USING (crate)""",
    "version_downloads": """
        SELECT DATE '2025-12-31' - range::INTEGER AS date, hash(n, range) % 1000 AS downloads, n AS version_id
        FROM releases, range(getvariable('days'))""",
}


def generate(path: Path, versions: int = 2_000_000, *, like: Path | None = None, days: int = 10) -> Path:
    """Writes a dump of `versions` releases, each downloaded on `days` days.

    `like` is a data folder whose releases come first, so that the dump joins with its index.
    """
    with tempfile.TemporaryDirectory(dir=Path(path).parent) as scratch, duckdb.connect() as db:
        db.execute("SET enable_progress_bar = false; SET preserve_insertion_order = false")
        db.execute(f"SET VARIABLE days = {days:d}; CREATE TABLE known (crate TEXT, version TEXT)")
        if like:
            files = str(Path(like) / "parquet" / "current" / "versions" / "*.parquet")
            db.execute(f"INSERT INTO known SELECT crate, version FROM read_parquet(?) LIMIT {versions:d}", [files])
        db.execute(f"""
            CREATE TABLE releases AS SELECT row_number() OVER (ORDER BY hash(crate, version)) AS n, * FROM (
                FROM known UNION ALL
                SELECT 'made-up-' || range // 8, '1.' || range % 8 || '.0' FROM range({versions:d})
                WHERE range >= (SELECT count(*) FROM known)
            )""")
        db.execute(_SETUP)
        with gzip.open(path, "wb", compresslevel=1) as packed, tarfile.open(fileobj=packed, mode="w") as tar:
            metadata = tarfile.TarInfo(f"{_TOP}/metadata.json")
            metadata.size = 2
            tar.addfile(metadata, io.BytesIO(b"{}"))
            csv = Path(scratch) / "file.csv"
            for name, query in _FILES.items():
                db.execute(f"COPY ({query}) TO ? (FORMAT csv, HEADER)", [str(csv)])
                tar.add(csv, f"{_TOP}/data/{name}.csv")
    return path


if __name__ == "__main__":
    generate(Path(sys.argv[1]), *map(int, sys.argv[2:3]))
