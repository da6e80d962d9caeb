"""HTTP for sites, GitHub and webhooks: proxies, retries, redirects, who gets the token, and whole downloads."""

import gzip
import ipaddress
import math
import os
import re
import ssl
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import TypeVar
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import certifi
import httpx
import tenacity
import truststore

from pipeline.core import limits
from pipeline.core.errors import OptraceError, PageError, SourceError, cause_of
from pipeline.core.streams import too_big
from pipeline.core.text import without_secrets
from pipeline.sources import SourceNotFoundError, http_timeout_seconds

T = TypeVar("T")
# Whether a redirect to this address may be followed.
RedirectCheck = Callable[[httpx.URL], bool]

_ATTEMPTS = 4
_REDIRECTS = 10
_TIMEOUTS_PER_DOWNLOAD = 30
_LONGEST_WAIT_SECONDS = 60
_BACKOFF = tenacity.wait_exponential(multiplier=0.3) + tenacity.wait_random(0, 0.2)


class TransientError(PageError):
    """A failure that may pass. It is tried again at once, unless that needs a long wait."""

    def __init__(self, cause: str, wait_seconds: float = 0) -> None:
        super().__init__(cause)
        self.wait_seconds = wait_seconds


class NotFoundError(PageError):
    """A 404 or a 410."""


# Calls a function until it no longer raises a `TransientError`.
retrying = tenacity.Retrying(
    retry=tenacity.retry_if_exception(
        lambda error: isinstance(error, TransientError) and error.wait_seconds <= _LONGEST_WAIT_SECONDS
    ),
    stop=tenacity.stop_after_attempt(_ATTEMPTS),
    wait=lambda state: max(_BACKOFF(state), getattr(state.outcome and state.outcome.exception(), "wait_seconds", 0)),
    reraise=True,
)


def open_client() -> httpx.Client:
    return httpx.Client(transport=_Router(), timeout=http_timeout_seconds(), headers={"User-Agent": "optrace"})


def proxy_for(url: httpx.URL) -> tuple[str, str] | None:
    """The variable that names the URL's proxy, and its value. urllib knows the rules, except for ranges."""
    proxies = getproxies_environment()
    host = f"{url.host}:{url.port or (443 if url.scheme == 'https' else 80)}"
    if _is_loopback(url.host) or proxy_bypass_environment(host, proxies):
        return None
    for entry in re.findall(r"[^\s,\[\]]+", proxies.get("no", "")):
        with suppress(ValueError):
            if entry == "*" or ipaddress.ip_address(url.host) in ipaddress.ip_network(entry, strict=False):
                return None
    return next(((f"{key.upper()}_PROXY", proxies[key]) for key in (url.scheme, "all") if key in proxies), None)


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return f".{host}".rstrip(".").endswith(".localhost")


class _Router(httpx.BaseTransport):
    """Chooses a proxy for each request. httpx would proxy loopback, and fail on a variable that no request needs."""

    def __init__(self) -> None:
        self._pools: dict[object, httpx.HTTPTransport] = {}

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        route = _, proxy = request.url.scheme, proxy_for(request.url)
        pool = self._pools.get(route) or self._pools.setdefault(route, self._new_pool(*route))
        try:
            return pool.handle_request(request)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise OptraceError(
                    f"The certificate of {request.url.host} cannot be verified. If it is valid and a private "
                    "authority signed it, set SSL_CERT_FILE or SSL_CERT_DIR to that authority's certificate."
                ) from None
            if proxy:
                raise httpx.ConnectError(f"no connection through the proxy in {proxy[0]}: {cause_of(error)}") from None
            raise

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()

    def _new_pool(self, scheme: str, proxy: tuple[str, str] | None) -> httpx.HTTPTransport:
        # Plain HTTP needs no certificates, but httpx would load them unless it is given a context.
        context = _tls_context() if scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # The address may hold a password, so no message repeats it.
        variable, address = proxy or ("", "")
        try:
            url = httpx.URL(address.strip() if "://" in address else f"http://{address.strip()}")
            if proxy and not url.host:
                raise ValueError(variable)
            return httpx.HTTPTransport(verify=context, proxy=url if proxy else None)
        except ImportError:
            raise OptraceError(f"{variable} names a SOCKS proxy, which needs `pip install 'httpx[socks]'`.") from None
        except (httpx.InvalidURL, ValueError):
            raise OptraceError(f"{variable} is not the URL of a proxy, such as http://proxy.example:3128.") from None


def _tls_context() -> ssl.SSLContext:
    if variable := next(filter(os.environ.get, ("SSL_CERT_FILE", "SSL_CERT_DIR")), None):
        try:
            return httpx.create_ssl_context()
        except OSError as error:
            raise OptraceError(f"No certificate can be read from {variable}: {cause_of(error)}.") from None
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(certifi.where())  # A slim container has no certificates of its own.
    return context


def check_status(response: httpx.Response) -> None:
    code = response.status_code
    status = f"HTTP {code} {httpx.codes.get_reason_phrase(code)}".strip()
    if code in (408, 429) or response.is_server_error or (code == 403 and "Retry-After" in response.headers):
        wait = retry_after(response)
        is_long = wait > _LONGEST_WAIT_SECONDS
        raise TransientError(f"{status}, and the server asks for a wait of {wait:.0f} s" if is_long else status, wait)
    if code == 407 and (proxy := proxy_for(response.url)):
        raise OptraceError(f"The proxy in {proxy[0]} asks for a valid user and password (HTTP 407).")
    if code in (404, 410):
        raise NotFoundError(status)
    if code not in (200, 203, 204):
        raise PageError(status)


def cannot_fetch(source: str, error: PageError) -> OptraceError:
    """The error for a whole source. It is a SourceError only if a later attempt may succeed."""
    message = f"Cannot fetch {source}: {error}."
    if isinstance(error, TransientError):
        return SourceError(message)
    return SourceNotFoundError(message) if isinstance(error, NotFoundError) else OptraceError(message)


class Session:
    """Requests on behalf of one source. Its token, or the password in its URL, goes only to that URL's origin."""

    def __init__(self, client: httpx.Client, origin: httpx.URL, token: str | None) -> None:
        if token and not re.fullmatch(r"[!-~]+", token):
            raise OptraceError("The token has a space or a character that an HTTP header cannot carry.")
        self._client, self._origin, self._token = client, origin, token
        password = httpx.BasicAuth(origin.username, origin.password) if origin.userinfo else None
        self._secrets = {"Authorization": f"Bearer {token}"} if token else {}, password

    def get(
        self,
        url: httpx.URL,
        receive: Callable[[httpx.Response], T],
        headers: Mapping[str, str],
        check_redirect: RedirectCheck | None = None,
    ) -> T:
        """`receive` reads the last response, and may raise TransientError to have the request repeated."""

        def attempt(url: httpx.URL) -> T:
            try:
                for _ in range(_REDIRECTS):
                    bearer, password = self._secrets if same_origin(url, self._origin) else ({}, None)
                    with self._client.stream("GET", url, headers={**headers, **bearer}, auth=password) as response:
                        if response.next_request is None:
                            return receive(response)
                        url = response.next_request.url
                        if check_redirect and not check_redirect(url):
                            raise PageError("it redirects to outside the site")
            except httpx.TimeoutException:
                raise TransientError(f"timed out after {http_timeout_seconds():g} s without data") from None
            except (httpx.UnsupportedProtocol, httpx.InvalidURL, httpx.LocalProtocolError, UnicodeError):
                raise PageError("its address is not valid") from None
            except httpx.HTTPError as error:
                cause = without_secrets(cause_of(error))
                raise TransientError(cause.replace(self._token, "…") if self._token else cause) from None
            raise PageError(f"it redirects more than {_REDIRECTS} times")

        return retrying(attempt, url)


def same_origin(one: httpx.URL, other: httpx.URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def time_in(header: str | None) -> datetime | None:
    try:
        moment = parsedate_to_datetime(header) if header and header.isascii() else None
    except (ValueError, OverflowError):
        return None
    return moment and moment.replace(tzinfo=moment.tzinfo or UTC)


def retry_after(response: httpx.Response) -> float:
    """The seconds that the server asks for, as a number or as a time."""
    header = response.headers.get("Retry-After", "").strip()
    if header.isascii() and header.isdecimal():
        return float(header)
    moment = time_in(header)
    return (moment - datetime.now(UTC)).total_seconds() if moment else 0


def save_body(response: httpx.Response, into: Path, limit: int) -> None:
    length = response.headers.get("Content-Length", "")
    if length.isdecimal() and int(length) > limit:
        raise too_big(limit)
    deadline = time.monotonic() + _TIMEOUTS_PER_DOWNLOAD * http_timeout_seconds()

    def write(blocks: Iterator[bytes], path: Path) -> tuple[bytes, bytes]:
        head = tail = b""
        with path.open("wb") as file:
            for block in blocks:
                file.write(block)
                head, tail = head or block[:1024], (tail + block[-4096:])[-4096:]
                if file.tell() > limit:
                    raise too_big(limit)
                # Each MiB earns another second, so that a large archive is not held to a page's time.
                if time.monotonic() > deadline + file.tell() / limits.MIB:
                    raise TransientError("the download is too slow", wait_seconds=math.inf)
        return head.lower(), tail.lower()

    # httpx would unzip too, but it takes a stream that stops early for a whole one.
    if response.headers.get("Content-Encoding", "").strip().lower() in ("gzip", "x-gzip"):
        write(response.iter_raw(), packed := into.with_suffix(".gz"))
        try:
            with gzip.open(packed) as stream:
                write(iter(lambda: stream.read(limits.MIB), b""), into)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            state = "cut off" if isinstance(error, EOFError) else "damaged"
            raise TransientError(f"its compressed stream is {state}") from None
        finally:
            packed.unlink()
        return
    head, tail = write(response.iter_bytes(), into)
    # With no stated length, a cut connection looks like the end of the page.
    if not length and "Transfer-Encoding" not in response.headers and b"<html" in head and b"</html>" not in tail:
        raise TransientError("the connection was cut before the end of the page")
