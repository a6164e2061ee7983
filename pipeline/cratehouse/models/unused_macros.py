"""Finds the macros that a build has no need to define in its own database."""

from cratehouse.models.sql_files import Model


def only_for_readers(models: list[Model]) -> frozenset[str]:
    """The table macros that no table or view calls, even through others. `models` are in dependency order.

    DuckDB plans a macro as it defines it, which for these takes longer than building the tables of a small registry.
    """
    needed: set[str] = set()
    for model in reversed(models):
        if model.kind != "table macro" or model.name in needed:
            needed |= {model.name, *model.uses}
    return frozenset(model.name for model in models) - needed
