"""Finds the endpoint, the region and the credentials for S3. obstore reads AWS's variables, but not its files."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from cratehouse.common.errors import CratehouseError

_FILES = {"AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials", "AWS_CONFIG_FILE": "~/.aws/config"}
_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")


def settings_for_s3(client: dict[str, str]) -> dict[str, Any]:
    """Returns the arguments with which obstore opens an `s3://` URL. `client` has the options of its HTTP client."""
    has_files = any(Path(os.environ.get(name, usual)).expanduser().is_file() for name, usual in _FILES.items())
    # botocore takes a fifth of a second to load.
    settings = _from_profile() if has_files or "AWS_PROFILE" in os.environ else {}
    if endpoint := next(filter(None, map(os.environ.get, _ENDPOINTS)), settings.get("endpoint")):
        # obstore crashes on such an endpoint.
        if not endpoint.startswith(("https://", "http://")):
            raise CratehouseError("The endpoint of S3, as in AWS_ENDPOINT_URL, must start with https:// or http://.")
        settings["endpoint"] = endpoint
    return settings | {"client_options": client | {"allow_http": (endpoint or "").startswith("http://")}}


def _from_profile() -> dict[str, Any]:
    """Reads AWS's files as its own tools do, with profiles, roles and single sign-on. The variables come first."""
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session

    def current_credentials() -> dict[str, Any]:
        keys = found.get_frozen_credentials()
        # botocore renews temporary keys a quarter of an hour before they end, if it is asked.
        expires_at = datetime.now(UTC) + timedelta(minutes=10)
        named = {"access_key_id": keys.access_key, "secret_access_key": keys.secret_key, "token": keys.token}
        return named | {"expires_at": expires_at}

    try:
        profile = (session := Session()).get_scoped_config()
        region = os.environ.get("AWS_REGION") or session.get_config_variable("region")
        settings = {"endpoint": profile.get("endpoint_url"), "region": region}
        if not os.environ.get("AWS_SKIP_SIGNATURE") and (found := session.get_credentials()):
            current_credentials()
            settings["credential_provider"] = current_credentials
    except (BotoCoreError, ClientError) as error:
        raise CratehouseError(f"Cannot use the credentials in AWS's files: {error}") from None
    return {name: value for name, value in settings.items() if value}
