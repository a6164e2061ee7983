"""What every HTTP request of Cratehouse has in common."""

from importlib.metadata import version

import httpx


def new_client(timeout: float | httpx.Timeout) -> httpx.Client:
    """httpx drops `Authorization` from a redirect to another origin, so redirects are safe to follow."""
    headers = {"User-Agent": f"cratehouse/{version('cratehouse')}"}
    return httpx.Client(headers=headers, timeout=timeout, follow_redirects=True)


def is_worth_retrying(reply: httpx.Response) -> bool:
    return reply.is_server_error or reply.status_code in (408, 425, 429)
