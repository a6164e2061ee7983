"""The source `sample`: the small index that is shipped with Cratehouse."""

from cratehouse.common import shipped
from cratehouse.common.locations import SAMPLE_IN_MANIFEST
from cratehouse.sources.base import Named, Source
from cratehouse.sources.files import Files


def recognise(named: Named) -> Source | None:
    return Files(named.name, shipped.SAMPLE, named.data) if named.name == SAMPLE_IN_MANIFEST else None
