"""Reads `https_proxy`, `no_proxy` and the other proxy variables as curl does, and so as Cargo and git do.

httpx, which Prefect uses too, fails on some of their values even for a request that needs no proxy. So those
values are moved to a variable of our own, where our requests and git still get them and scheduled runs inherit them.
"""

import json
import os
import re
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.request import getproxies

import httpx

_MOVED = "CRATEHOUSE_PROXY_SETTINGS"


def proxy_for(url: httpx.URL) -> str | None:
    """Returns the address of the proxy for a request to this URL, or None if the request goes directly."""
    settings = _moved() | getproxies()
    proxy = settings.get(url.scheme) or settings.get("all")
    return None if not proxy or is_exempt(url) else _with_scheme(proxy)


def is_exempt(url: httpx.URL) -> bool:
    """Tells whether `no_proxy` covers this URL."""
    return any(_covers(entry, url) for entry in _exemptions())


def variables_for_git() -> dict[str, str]:
    """Returns the proxy variables to add to git's environment.

    They restore the values that were taken out of this process's proxy variables because httpx fails on them.
    """
    restored = {f"{scheme}_proxy": getproxies().get(scheme, proxy) for scheme, proxy in _moved().items()}
    return restored | {"no_proxy": ",".join(_exemptions())} if restored else {}


def hide_from_httpx_what_it_cannot_read() -> None:
    """Moves the proxy addresses and `no_proxy` entries on which httpx fails into a variable of our own.

    Only the lower-case variables are overwritten, since Python prefers them, even when they are empty.
    """
    settings, moved = getproxies(), _moved()
    for scheme in {"http", "https", "all"} & settings.keys():
        try:
            httpx.Proxy(_with_scheme(settings[scheme]))
        except (ValueError, httpx.InvalidURL):
            moved[scheme], os.environ[f"{scheme}_proxy"] = settings[scheme], ""
    entries = settings.get("no", "").split(",")
    if unreadable := [entry for entry in entries if not _httpx_reads(entry.strip())]:
        moved["no"] = ",".join([moved.get("no", ""), *unreadable])
        os.environ["no_proxy"] = ",".join(entry for entry in entries if entry not in unreadable)
    if moved:
        os.environ[_MOVED] = json.dumps(moved)


def exempt(url: httpx.URL) -> None:
    """Adds the URL's host to `no_proxy`, so that every library reaches it without a proxy."""
    entry = url.host if ":" in url.host or not url.port else f"{url.host}:{url.port}"
    entries = getproxies().get("no", "").split(",")
    if entries != ["*"] and entry not in entries:
        os.environ["no_proxy"] = ",".join(filter(None, [*entries, entry]))


def _moved() -> dict[str, str]:
    """Returns the proxy settings that were taken out of the usual variables because httpx fails on them.

    The keys are URL schemes, and `no` for the entries of `no_proxy`.
    """
    return dict(json.loads(os.environ.get(_MOVED, "{}")))


def _with_scheme(proxy: str) -> str:
    return proxy if "://" in proxy else f"http://{proxy}"


def _exemptions() -> list[str]:
    return re.findall(r"[^\s,]+", f"{getproxies().get('no', '')},{_moved().get('no', '')}")


def _covers(entry: str, url: httpx.URL) -> bool:
    """Tells whether an entry of `no_proxy` matches the URL.

    An entry is `*`, a domain, an IP address or a network. A domain or an address may have a port.
    """
    name = entry.lower().rpartition("://")[2].rstrip("/")
    if with_port := re.fullmatch(r"(\[.*\]|[^:]*):(\d+)", name):
        if int(with_port[2]) != (url.port or (443 if url.scheme == "https" else 80)):
            return False
        name = with_port[1]
    with suppress(ValueError):
        return ip_address(url.host) in ip_network(re.sub(r"[\[\]]", "", name), strict=False)
    return name == "*" or f".{url.host}".endswith("." + name.lstrip("*."))


def _httpx_reads(entry: str) -> bool:
    """Tells whether httpx accepts this entry of `no_proxy`."""
    with suppress(ValueError):
        return bool(ip_address(entry))
    with suppress(httpx.InvalidURL):
        return bool(httpx.URL(entry if "://" in entry else f"all://*{entry}"))
    return False
