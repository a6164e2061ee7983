"""Deletes from a store the records that were replaced over a day ago, and the files that only those named.

All times are the store's own, so a machine with a wrong clock deletes nothing early. A failure here is only a warning,
because the next build tries again.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import pairwise

from cratehouse.common.parallel import threaded
from cratehouse.common.terminal import log
from cratehouse.storage.client import TRANSFERS, Store, StoreError
from cratehouse.storage.records import listed_records, names_of, read_manifest, read_record, record_name
from cratehouse.storage.writing import BUSY_SECONDS, Overtaken, Writer

GRACE = timedelta(days=1)
# The most that S3 deletes in one request.
_AT_ONCE = 1000


def delete_old_records(store: Store) -> None:
    with _only_warning():
        if expired := _by_age(store)[0]:
            store.delete([record_name(number) for number in expired])


def delete_unnamed_files(writer: Writer) -> None:
    """Deletes the files that are over a day old, and that no record of the last day names. `writer` has just published.

    Another build uploads no file that it has seen in the store. So the files are deleted under a busy record, which
    makes the commit of a running build fail, and a new build wait.
    """
    store = writer.store
    with _only_warning():
        _, recent, now = _by_age(store)
        if not (old := {name for name, item in writer.listed.items() if now - item.modified > GRACE}):
            return
        records = threaded(lambda number: read_record(store, record_name(number)), recent, TRANSFERS)
        kept = {snapshot for record in records if record for snapshot in record.snapshots}
        named = threaded(lambda snapshot: names_of(snapshot, read_manifest(store, snapshot)), kept, TRANSFERS)
        if not (unnamed := sorted(old.difference(*named))):
            return
        began = time.monotonic()
        writer.commit(is_busy=True)
        try:
            for start in range(0, len(unnamed), _AT_ONCE):
                if time.monotonic() - began < BUSY_SECONDS / 2:
                    store.delete(unnamed[start : start + _AT_ONCE])
        finally:
            writer.commit()


def _by_age(store: Store) -> tuple[list[int], list[int], datetime]:
    """Returns the numbers of the records that were replaced over a day ago, those of the others, and the time."""
    listed = listed_records(store)
    now = listed[max(listed)].modified
    expired = [number for number, following in pairwise(listed) if now - listed[following].modified > GRACE]
    return expired, sorted(listed.keys() - {*expired}), now


@contextmanager
def _only_warning() -> Iterator[None]:
    try:
        yield
    except Overtaken:
        pass
    except StoreError as error:
        log.warning(f"Old files could not be deleted. {error}")
