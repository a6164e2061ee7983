"""Finds the tables that `build --reset` drops, and refuses a name that is not one of the user's models."""

from collections.abc import Collection, Container, Iterable
from difflib import get_close_matches

from cratehouse.common.errors import CratehouseError
from cratehouse.models.sql_files import HISTORY_SUFFIX, Model
from cratehouse.warehouse.manifest import Entry


def tables_to_reset(names: Iterable[str], published: Iterable[Entry]) -> set[str]:
    """Returns the published tables that hold the rows or the history of the user's models with these names."""
    wanted = {name.lower() for name in names}
    return {entry.name for entry in published if entry.is_users and model_of(entry) in wanted}


def refuse_unknown_models(
    names: Iterable[str], models: Iterable[Model], published: Collection[Entry], ours: Container[str]
) -> None:
    """Raises unless each name is that of one of the user's `models`, or of an earlier one that has left rows."""
    known = {model.name for model in models if not model.is_test}
    known |= {model_of(entry) for entry in published if entry.is_users}
    for name in names:
        if name.lower() in known:
            continue
        if name.lower() in ours:
            raise CratehouseError(f"`{name}` is Cratehouse's own, and --reset takes only one of your models.")
        alike = get_close_matches(name.lower().removesuffix(HISTORY_SUFFIX), known, n=1)
        hint = f" Did you mean `{alike[0]}`?" if alike else ""
        raise CratehouseError(f"--reset {name} names none of your models.{hint}")


def model_of(entry: Entry) -> str:
    """Returns the name of the model that has made one of the user's tables: its own name, unless it is a history."""
    return entry.name if entry.history_key is None else entry.name.removesuffix(HISTORY_SUFFIX)
