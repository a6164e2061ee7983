"""The pages of the manual, and their examples."""

import re

import pytest

from support import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(DOCS.glob("*.md"))]
# Its examples name a bucket, so `orchestration/test_buckets.py` runs them, with an S3 server.
BUCKETS = DOCS / "buckets.md"
LOCAL_PAGES = [page for page in PAGES if page != BUCKETS]


def read(path):
    return path.read_text(encoding="utf-8")


def examples(language, pages):
    for page in pages:
        text = read(page)
        for block in re.finditer(rf"^ *```{language}\n(.*?)^ *```", text, re.MULTILINE | re.DOTALL):
            yield pytest.param(page, block[1], id=f"{page.name}:{text.count(chr(10), 0, block.start()) + 1}")


def sql_examples():
    files = (pytest.param(file, read(file), id=file.name) for file in sorted(DOCS.glob("*.sql")))
    return [*examples("sql", LOCAL_PAGES), *files]
