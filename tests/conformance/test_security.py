"""Advisories against the recorded answers of cargo-audit."""


def test_affected_versions(whole, answers):
    path = str(answers / "affected_versions.tsv.zst")
    expected = whole.rows("FROM read_csv(?, all_varchar = true, delim = '\t', quote = '') ORDER BY ALL", [path])
    assert len(expected) == 28_283
    assert whole.rows("SELECT advisory, crate, version, kind FROM affected_versions ORDER BY ALL") == expected


def test_every_advisory_loads(whole, reference):
    files = sorted(path.stem for path in reference.glob("advisory-db/crates/*/*.md"))
    assert whole.column("SELECT advisory FROM advisories") == files
