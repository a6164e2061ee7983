from typing import Annotated

import typer

from cratehouse.cli.arguments import as_wrong_usage
from cratehouse.common.locations import HTTP, STORES, store_url
from cratehouse.common.terminal import printable


def copy(
    source: Annotated[str, typer.Argument(metavar="FROM", help="A data folder, or the URL of a store.")],
    target: Annotated[str, typer.Argument(metavar="TO", help="The same. It is empty, or holds an earlier state.")],
) -> None:
    """Copy a warehouse with its history into a bucket, to a backup or to this machine. Only missing files are moved.

    Example: `cratehouse copy data s3://my-bucket/crates`
    """
    with as_wrong_usage():
        store_url(source, "FROM", STORES + HTTP)
        store_url(target, "TO", STORES)
    if not (source and target):
        raise typer.BadParameter("FROM and TO must not be empty.")

    from cratehouse.builder.copying import copy_warehouse
    from cratehouse.querying.running import plain_errors

    with plain_errors():
        print(printable(copy_warehouse(source, target)))
