"""The histories that every warehouse keeps."""

from cratehouse.models import history
from cratehouse.models.target import Target
from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.schema.history import HISTORIES
from cratehouse.warehouse.staging import Written, whole_table


def record_our_history(target: Target, is_reusable: bool) -> Written:
    """A snapshot that can be reused has sound tables, which are just the rows that stand in its histories."""
    written = {}
    for name, table in HISTORIES.items():
        source = name.removesuffix(history.SUFFIX)
        columns = [each for each in table.columns if each not in history.PERIOD]
        if is_reusable:
            changed = history.record_changed_parts(target, name, source, columns)
        else:
            changed = history.record(target, name, parts(target.snapshot, source), columns)
        written[name] = whole_table(changed or not is_reusable)
    return written
