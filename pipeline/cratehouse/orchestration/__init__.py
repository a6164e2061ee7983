"""What a flow run needs of Prefect: a server, tasks, run logs, a schedule and a Dask cluster.

Importing this puts the settings below into the environment, where Prefect reads them. The user's own values win.
"""

import os

from cratehouse.common import proxies

FLOW_NAME = "cratehouse-build"
DEFAULTS = {
    # Prefect reports usage to its makers unless both are set.
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    # Called from Python with no server configured, Prefect starts a temporary one. A busy machine needs over its 20 s.
    "PREFECT_SERVER_ALLOW_EPHEMERAL_MODE": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
}
os.environ.update(DEFAULTS | dict(os.environ))
proxies.hide_from_httpx_what_it_cannot_read()
