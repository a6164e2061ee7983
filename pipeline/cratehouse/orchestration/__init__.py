"""What `flows` and `serve` need of Prefect: a server, run logs, a schedule and a Dask cluster."""

from cratehouse import prefect_defaults

prefect_defaults.apply()
