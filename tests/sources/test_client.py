"""Proxies and certificates. The site and the proxy are both servers of the test's own, on loopback."""

import importlib.util
import os
import socket
import ssl
from types import SimpleNamespace

import httpx
import pytest
import trustme

from pipeline.core.errors import OptraceError
from pipeline.sources import http
from pipeline.sources.http import open_client, proxy_for
from tests import loopback
from tests.loopback import reply
from tests.made_up import call, markdown

PAGE = "ttnn.add.md"


@pytest.fixture(autouse=True)
def _no_network_settings(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


@pytest.fixture
def url(site):
    site.publish({PAGE: markdown([call(1)])})
    return site.url + PAGE


@pytest.fixture
def proxy():
    served = loopback.Site()
    with loopback.serving(served.handler()) as served.origin:
        yield served


@pytest.fixture
def as_if_remote(monkeypatch):
    monkeypatch.setattr(http, "_is_loopback", lambda host: False)


@pytest.fixture
def secure_url(tmp_path):
    """Its certificate is signed by the made-up authority in ./authority.pem."""
    authority, context, served = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), loopback.Site()
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    served.publish({PAGE: markdown([call(1)])})
    with loopback.serving(served.handler(), context) as origin:
        yield f"{origin}/book/{PAGE}"


def test_no_setting_breaks_a_request_to_loopback(url, proxy, monkeypatch):
    for address in (proxy.origin, proxy.origin.replace("http", "socks5"), "http://[", "ftp://"):
        settings = {
            "HTTP_PROXY": address,
            "ALL_PROXY": address,
            "NO_PROXY": "[::1],::1/128,*:",
            "SSL_CERT_FILE": "none",
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        with open_client() as opened:
            assert opened.get(url).status_code == 200
    assert proxy.requests == []


@pytest.mark.parametrize(
    ("address", "settings", "expected"),
    [
        ("https://docs.invalid", {"HTTP_PROXY": "a", "HTTPS_PROXY": "b", "ALL_PROXY": "c"}, "HTTPS_PROXY"),
        ("https://docs.invalid", {"HTTP_PROXY": "a", "ALL_PROXY": "c"}, "ALL_PROXY"),
        ("http://docs.invalid", {"http_proxy": "a"}, "HTTP_PROXY"),
        ("http://docs.invalid", {"http_proxy": "", "HTTP_PROXY": "b"}, None),
        ("http://localhost:3000", {"ALL_PROXY": "c"}, None),
        ("http://[::1]:3000", {"ALL_PROXY": "c"}, None),
        ("http://a.docs.invalid", {"ALL_PROXY": "c", "NO_PROXY": "::1, .docs.invalid"}, None),
        ("http://mydocs.invalid", {"ALL_PROXY": "c", "NO_PROXY": "docs.invalid"}, "ALL_PROXY"),
        ("http://docs.invalid:81", {"ALL_PROXY": "c", "NO_PROXY": "docs.invalid:80"}, "ALL_PROXY"),
        ("http://192.0.2.7", {"ALL_PROXY": "c", "NO_PROXY": "2001:db8::/32,192.0.2.0/24"}, None),
        ("http://[2001:db8::1]", {"ALL_PROXY": "c", "NO_PROXY": "192.0.2.0/24,[2001:db8::1]"}, None),
        ("http://docs.invalid", {"ALL_PROXY": "c", "no_proxy": "*"}, None),
    ],
)
def test_which_variable_names_the_proxy(monkeypatch, address, settings, expected):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    assert (proxy_for(httpx.URL(address)) or [None])[0] == expected


@pytest.mark.usefixtures("as_if_remote")
def test_a_remote_page_comes_through_the_proxy(optrace, url, site, proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.origin.removeprefix("http://"))
    proxy.pages = {url: markdown([call(1), call(2)])}
    assert "2 traces" in optrace("ingest", url).out
    assert site.requests == []


@pytest.mark.usefixtures("as_if_remote")
def test_a_proxy_that_cannot_be_used_is_named_without_its_password(optrace, url, proxy, monkeypatch):
    proxy.faults[url] = [lambda request: reply(request, 407)]
    login, listening = "someone:made-up-secret@", proxy.origin.removeprefix("http://")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        causes = {
            f"http://{login}{listening}": "asks for a valid user and password",
            f"http://{login}127.0.0.1:{closed.getsockname()[1]}": "no connection through the proxy",
            f"gopher://{login}{listening}": "is not the URL of a proxy",
            f"http://{login}": "is not the URL of a proxy",
        }
        if not importlib.util.find_spec("socksio"):
            causes[f"socks5://{login}{listening}"] = "httpx[socks]"
        for address, cause in causes.items():
            monkeypatch.setenv("ALL_PROXY", address)
            error = optrace("ingest", url, status=2).err
            assert ("ALL_PROXY" in error, cause in error, "made-up-secret" in error) == (True, True, False), error


def test_a_private_authority_is_trusted_once_it_is_named(optrace, secure_url, monkeypatch):
    assert "set SSL_CERT_FILE" in optrace("ingest", secure_url, status=2).err
    monkeypatch.setenv("SSL_CERT_FILE", "authority.pem")
    optrace("ingest", secure_url)


def test_the_certificates_of_the_system_are_trusted(secure_url, monkeypatch):
    # OpenSSL takes this variable for the system's store. optrace itself is kept from seeing it.
    monkeypatch.setenv("SSL_CERT_FILE", "authority.pem")
    monkeypatch.setattr(http, "os", SimpleNamespace(environ={}))
    with open_client() as opened:
        assert opened.get(secure_url).status_code == 200


@pytest.mark.parametrize(
    ("variable", "value"), [("SSL_CERT_FILE", "none"), ("SSL_CERT_FILE", __file__), ("SSL_CERT_DIR", "none")]
)
def test_a_certificate_setting_that_cannot_be_used_is_named(secure_url, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with open_client() as opened, pytest.raises(OptraceError, match=variable):
        opened.get(secure_url)


@pytest.mark.parametrize("value", ["soon", "0", "nan"])
def test_a_time_limit_that_is_no_number_is_named(optrace, url, monkeypatch, value):
    monkeypatch.setenv("OPTRACE_HTTP_TIMEOUT", value)
    assert f"OPTRACE_HTTP_TIMEOUT is '{value}'" in optrace("ingest", url, status=2).err
