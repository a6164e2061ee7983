from cratehouse.loading import Loader
from cratehouse.modelling.runner import Runner
from cratehouse.resolution.tables import RESOLVED
from cratehouse.staging import RunAll


def resolve_crates(runner: Runner, loader: Loader, run_all: RunAll) -> int:
    for table in RESOLVED:
        table.write(table.empty(), runner.staging.snapshot)
        runner.add_table(table)
    return 0
