"""Tests on the reference data. `make conformance` says where it is."""

import os
from pathlib import Path

import pytest

from support import Warehouse


@pytest.fixture(scope="session")
def reference():
    return Path(os.environ["CRATEHOUSE_REFERENCE"]).resolve()


@pytest.fixture(scope="session")
def answers():
    return Path(os.environ["CRATEHOUSE_ANSWERS"]).resolve()


@pytest.fixture(scope="session")
def whole(reference, tmp_path_factory):
    """The whole index with the advisories. CRATEHOUSE_WHOLE names a data folder to reuse."""
    data = Path(os.environ.get("CRATEHOUSE_WHOLE") or tmp_path_factory.mktemp("whole") / "data")
    return Warehouse(data).build(reference / "index.tar.zst", advisories=reference / "advisory-db")


@pytest.fixture(scope="session")
def cache(reference, tmp_path_factory):
    return Warehouse(tmp_path_factory.mktemp("cache") / "data").build(reference / "cargo-cache")
