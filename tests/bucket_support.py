"""A warehouse in a bucket of the tests' S3 server."""

import json
import os
import shutil
from pathlib import Path

import pytest
from obstore.store import from_url

from advisory_support import advisory, write_advisories
from project_support import write_project
from s3_server import SHELL_VARIABLE
from support import Warehouse, release, write_index

needs_httpfs = pytest.mark.skipif(SHELL_VARIABLE not in os.environ, reason="needs a DuckDB shell that has httpfs")


class Stored(Warehouse):
    """A warehouse whose `data` is a URL. Its inputs lie in `home`."""

    def __init__(self, url, home):
        super().__init__(url)
        self.home = home

    def load(self, *records, **options):
        return self.build(write_index(self.home / "index", records), **options)

    def watch(self):
        """Builds with a project that locks `weak`, about which there is no advisory yet."""
        advisories = write_advisories(self.home / "db", advisory("OTHER", "other"))
        projects = [write_project(self.home / "app", "weak 1.0.0")]
        return self.load(release("weak"), advisories=advisories, projects=projects)

    def advance(self, step):
        """Changes the inputs of `watch`, so that they have `step` more releases and findings than at first."""
        numbers = range(1, step + 1)
        write_index(self.home / "index", [release("weak"), *(release(f"new{number}") for number in numbers)])
        flaws = [advisory(f"FLAW-{number}-", "weak") for number in numbers]
        write_advisories(self.home / "db", advisory("OTHER", "other"), *flaws)

    @property
    def objects(self):
        return from_url(self.data, client_options={"allow_http": True}) if self.data[0] == "s" else from_url(self.data)

    def names(self, folder=None):
        return sorted(item["path"] for item in self.objects.list(folder).collect())

    def read(self, name):
        return bytes(self.objects.get(name).bytes())

    def listed_tables(self):
        return json.loads(self.read("tables.json"))

    def file_of(self, table):
        return self.listed_tables()["tables"][table][0]


def cache():
    return Path(os.environ["CRATEHOUSE_CACHE"])


def empty_the_disk():
    shutil.rmtree(cache(), ignore_errors=True)


def fetched_tables(proxy):
    """The Parquet files that were read through the proxy since it was last asked."""
    paths = (request.path for request in proxy.take() if request.method == "GET")
    return sorted(path[path.index("files/") :] for path in paths if path.endswith(".parquet"))
