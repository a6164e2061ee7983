from cratehouse.common.database import open_database
from cratehouse.models.sql_files import create_macros
from support import dep, release

OLD = {"pubtime": "2020-01-01T00:00:00Z"}
NOW = "(SELECT max(observed_at) FROM events)"


def test_releases_without_a_publish_time_are_as_old_as_their_events(warehouse):
    before = [release("slices", "0.3.9", **OLD), release("undated"), release("tidy"), release("calm")]
    warehouse.load(*before)
    warehouse.load(
        *before,
        release("payload"),
        release("slices", "0.3.10", dep("payload")),
        release("slices", "0.3.11", dep("payload")),
        release("undated", "1.1.0", dep("payload", kind="build")),
        release("tidy_core"),
        release("tidy", "1.1.0", dep("tidy_core")),
        release("calm", "1.1.0", dep("tidy"), dep("payload", kind="dev")),
        release("calm", "1.0.1", **OLD),
        release("newcomer", "1.0.0", dep("payload")),
    )
    recent = f"SELECT version FROM internal.recent_releases({NOW} - INTERVAL 1 DAY) WHERE crate = 'calm'"
    assert warehouse.column(recent) == ["1.1.0"]
    assert warehouse.rows(f"FROM internal.suspect_releases({NOW} + INTERVAL 29 DAY) ORDER BY ALL") == [
        ("slices", "0.3.10", "payload"),
        ("slices", "0.3.11", "payload"),
        ("undated", "1.1.0", "payload"),
    ]
    assert warehouse.rows(f"FROM internal.suspect_releases({NOW} + INTERVAL 31 DAY)") == []


def test_the_owners_decide_what_is_a_split_where_the_dump_has_both_crates():
    db = create_macros(open_database(), "security/is_named_alike.sql")
    db.execute("""
        CREATE TABLE crate_owners AS
            SELECT *, 'user' AS kind
            FROM (VALUES ('tidy', 1), ('helper', 1), ('tidy-evil', 2)) AS owners (crate, owner_id);
        CREATE TABLE dependencies AS
            SELECT 'tidy' AS crate, '1.1.0' AS version,
                unnest(['helper', 'tidy-evil', 'tidy-core', 'other']) AS dependency,
                '^1' AS req, 'normal' AS kind, 'crates.io' AS dependency_registry;
        CREATE TABLE versions AS
            SELECT *, version AS version_key, false AS yanked FROM (
                SELECT dependency AS crate, version, TIMESTAMP '2025-01-01' AS published_at FROM dependencies
                UNION ALL VALUES ('tidy', '1.0.0', NULL), ('tidy', '1.1.0', TIMESTAMP '2025-01-02')
            );
        CREATE TABLE crates AS SELECT crate, count(*) AS version_count FROM versions GROUP BY crate;
        CREATE TABLE events (observed_at TIMESTAMP, crate TEXT, version TEXT, event TEXT);
    """)
    create_macros(db, "security/recent_releases.sql", "security/adoptions.sql")
    found = db.sql("SELECT dependency FROM internal.adoptions(TIMESTAMP '2025-01-01') ORDER BY 1").fetchall()
    assert found == [("other",), ("tidy-evil",)]
