import logging
import os
import shutil
import ssl
import subprocess

import httpx
import pytest

from cratehouse.common import credentials, proxies
from cratehouse.common.errors import CratehouseError, TransientError
from cratehouse.sources import download
from proxy_server import socks_proxy
from registry_server import Registry
from support import release

APP = "3/a/app"


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setattr(
        os, "environ", {name: value for name, value in os.environ.items() if "PROXY" not in name.upper()}
    )


@pytest.fixture
def registry():
    with Registry() as registry:
        yield registry.hold(release("app"))


def fetch(url):
    with download.download(url) as stream:
        return stream.read()


@pytest.mark.parametrize(
    ("entry", "covered", "other"),
    [
        ("[::1]", "http://[::1]:81", "http://[::2]"),
        ("::1", "http://[::1]", "http://[1::1]"),
        ("[::1]:81", "http://[::1]:81", "http://[::1]:82"),
        ("fd00::/8", "http://[fd12::1]", "http://[fe80::1]"),
        ("10.0.0.0/8", "http://10.1.2.3", "http://11.0.0.0"),
        ("corp.invalid", "https://corp.invalid", "https://megacorp.invalid"),
        ("*.corp.invalid", "https://a.b.corp.invalid", "https://corp.invalid.invalid"),
        (".CORP.invalid:443", "https://a.corp.invalid", "http://a.corp.invalid"),
    ],
)
def test_no_proxy_is_read_as_curl_reads_it_before_and_after_it_is_made_safe_for_httpx(entry, covered, other):
    os.environ |= {"ALL_PROXY": "socks4://proxy.invalid", "NO_PROXY": f"localhost, {entry},"}
    for _ in range(3):
        assert [proxies.proxy_for(httpx.URL(url)) for url in (covered, other)] == [None, "socks4://proxy.invalid"]
        proxies.hide_from_httpx_what_it_cannot_read()
        httpx.Client().close()
    assert proxies.variables_for_git() == {"all_proxy": "socks4://proxy.invalid", "no_proxy": f"localhost,{entry}"}


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
def test_a_socks_proxy_is_used_unless_the_host_is_exempt(registry, scheme):
    with socks_proxy(registry.http.server_port) as proxy:
        os.environ |= {"ALL_PROXY": f"{scheme}://{proxy.address}", "NO_PROXY": "[::1],fd00::/8"}
        assert fetch(registry.url + APP) == registry.files[APP]
        os.environ["NO_PROXY"] += ",127.0.0.0/8"
        assert fetch(registry.url + APP) == registry.files[APP]
    assert len(proxy.requests) == 1


def test_an_unusable_proxy_is_named_without_its_password(registry):
    os.environ["ALL_PROXY"] = "socks4://me:s3cret@127.0.0.1:1"
    with pytest.raises(CratehouseError, match=r"Cannot use the proxy socks4://127.0.0.1:1\. Correct"):
        fetch(registry.url + APP)


@pytest.mark.parametrize("fault", ["dripping headers", "dripping body"])
def test_a_dripping_download_meets_a_deadline(registry, monkeypatch, fault):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.2)
    registry.faults[APP] = [fault]
    with pytest.raises(TransientError, match="timed out"):
        fetch(registry.url + APP)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_companys_certificate_is_trusted_once_it_is_named(tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    making = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=company -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*making.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    registry = Registry().hold(release("app"))
    registry.http.socket = context.wrap_socket(registry.http.socket, server_side=True)
    url = registry.url.replace("http:", "https:") + APP
    with registry:
        with pytest.raises(CratehouseError, match=r"Cannot trust 127\.0\.0\.1.*SSL_CERT_FILE"):
            fetch(url)
        os.environ["SSL_CERT_FILE"] = str(tmp_path / "absent.pem")
        with pytest.raises(CratehouseError, match="Cannot read the certificates in SSL_CERT_FILE"):
            fetch(url)
        os.environ["SSL_CERT_FILE"] = str(certificate)
        assert fetch(url) == registry.files[APP]


def test_the_log_of_httpx_gets_no_token(registry, caplog):
    registry.files["dump?token=s3cret"] = b"content"
    with caplog.at_level(logging.INFO):
        assert fetch(credentials.hide(f"{registry.url}dump?token=s3cret")) == b"content"
    assert f"{registry.url}dump?***" in caplog.text
    assert "s3cret" not in caplog.text
