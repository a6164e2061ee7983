import pytest

from cratehouse.parsing.advisory import parse_advisory

CLEAN = """```toml
[advisory]
id = "RUSTSEC-2099-0001"
package = "a"
date = "2099-01-01"
[versions]
patched = []
```

# Título

## Impact
"""
SAVED = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "no-break space": CLEAN.replace("# T", "#\xa0T").encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_the_way_it_was_saved_makes_no_difference(way):
    assert parse_advisory(SAVED[way]) == parse_advisory(CLEAN.encode()) | {"title": "Título"}
