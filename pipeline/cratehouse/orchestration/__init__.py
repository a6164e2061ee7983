"""Support for running a build with Prefect: a server, the log of a run, a schedule and a Dask cluster.

Importing this package puts the settings below into the environment, where Prefect reads them.
The user's own values win.
"""

import os

from cratehouse.common import proxies

FLOW_NAME = "cratehouse-build"
DEFAULTS = {
    # Prefect reports usage to its makers unless both are set.
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    # If the flow is called from Python and no server is configured, Prefect starts a temporary one. On a busy machine
    # that takes longer than the default limit of 20 s.
    "PREFECT_SERVER_ALLOW_EPHEMERAL_MODE": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
}
os.environ.update(DEFAULTS | dict(os.environ))
proxies.hide_from_httpx_what_it_cannot_read()
