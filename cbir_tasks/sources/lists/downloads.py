"""Fetch the URLs of a list: within limits on size and time, and a few at once from each host."""

import errno
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from ... import __version__
from ..limits import DOWNLOAD_MB, DOWNLOAD_SECONDS, HOST_CONNECTIONS

ONLY_HTTP = "only http and https are followed"
_MOST_REDIRECTS = 5
_CONNECT_SECONDS, _LONGEST_PAUSE = 10, 30
_MOST_SILENCES, _REST_SECONDS = 24, 60
"""A host that fails to answer so often in a row is left alone this long, or it would take days."""


@dataclass(frozen=True)
class Downloads:
    megabytes: float = DOWNLOAD_MB
    seconds: float = DOWNLOAD_SECONDS
    connections: int = HOST_CONNECTIONS
    run: str = ""
    """What a process learns of hosts holds only for one run."""

    def shared_among(self, processes: int) -> Downloads:
        """The limits for each of so many processes that download at once."""
        return replace(self, connections=max(1, self.connections // processes))

    def get(self, url: str) -> bytes:
        """Every fault is an OSError that does not quote the URL, which may hold a secret.

        It is a PermissionError if trying again would not help.
        """
        from urllib3.exceptions import HTTPError

        client = _client(self, os.getpid())
        for _ in range(1 + _MOST_REDIRECTS):
            try:
                if urlsplit(url).scheme not in ("http", "https"):
                    raise PermissionError(errno.EACCES, ONLY_HTTP)
                if isinstance(answer := client.fetch(url), bytes):
                    return answer
                url = urljoin(url, answer)
            except (HTTPError, ValueError) as error:
                raise _as_os_error(error) from None
        raise PermissionError(errno.EACCES, f"over {_MOST_REDIRECTS} redirects")


@dataclass
class _Host:
    places: threading.Semaphore
    silences: int = 0
    resting_until: float = 0


class _Client:
    def __init__(self, limits: Downloads) -> None:
        self._limits, self._lock = limits, threading.Lock()
        self._hosts: dict[str, _Host] = {}
        self._pools: dict[str | None, Any] = {}

    def fetch(self, url: str) -> bytes | str:
        """The body, or where a redirect leads."""
        from urllib3 import Timeout, make_headers

        parts, seconds = urlsplit(url), self._limits.seconds
        login, _, host = parts.netloc.rpartition("@")
        headers = make_headers(user_agent=f"cbir/{__version__}", basic_auth=unquote(login) or None)
        with self._turn(host):
            deadline = time.monotonic() + seconds
            response = self._pool(parts.scheme, host).urlopen(
                "GET",
                parts._replace(netloc=host).geturl(),
                headers=headers,
                timeout=Timeout(total=seconds, connect=min(seconds, _CONNECT_SECONDS)),
                preload_content=False,
                redirect=False,
                retries=False,
            )
            try:
                return response.get_redirect_location() or self._body(response, deadline)
            finally:
                response.close()  # Unless its body was read, which has freed the connection.
                response.release_conn()

    def _body(self, response: Any, deadline: float) -> bytes:
        if (status := response.status) != 200:
            if (pause := response.headers.get("retry-after", "")).isdecimal():
                time.sleep(min(int(pause), _LONGEST_PAUSE))
            passing = status in (408, 425, 429) or status >= 500
            raise OSError(errno.EIO if passing else errno.EACCES, f"the server answered {status}")
        body, most = bytearray(), self._limits.megabytes * 1e6
        too_large = PermissionError(
            errno.EACCES, f"over the limit of {self._limits.megabytes:g} MB"
        )
        if (response.length_remaining or 0) > most:
            raise too_large
        while part := response.read1(2**18, decode_content=True):
            body += part
            if len(body) > most:
                raise too_large
            if time.monotonic() > deadline:
                raise TimeoutError(errno.ETIMEDOUT, f"not done in {self._limits.seconds:g} s")
        return bytes(body)

    @contextmanager
    def _turn(self, name: str) -> Iterator[None]:
        from urllib3.exceptions import TimeoutError as NoAnswerError

        with self._lock:
            fresh = _Host(threading.Semaphore(self._limits.connections))
            host = self._hosts.setdefault(name.lower(), fresh)
        # A thread that never wakes would count as hung.
        while not host.places.acquire(timeout=0.2):
            pass
        try:
            if time.monotonic() < host.resting_until:
                raise ConnectionError(errno.EHOSTUNREACH, "its host does not answer")
            yield
            host.silences = 0
        except NoAnswerError:
            host.silences += 1
            if host.silences >= _MOST_SILENCES:
                host.resting_until = time.monotonic() + _REST_SECONDS
            raise
        finally:
            host.places.release()

    def _pool(self, scheme: str, host: str) -> Any:
        """The connections to go by, which are those to a proxy if the environment names one."""
        from urllib.request import getproxies, proxy_bypass

        from urllib3 import PoolManager, ProxyManager, make_headers

        proxy = None if proxy_bypass(host) else getproxies().get(scheme)
        with self._lock:
            if proxy not in self._pools:
                sizes: dict[str, Any] = {"num_pools": 64, "maxsize": self._limits.connections}
                if proxy:
                    login = unquote(urlsplit(proxy).netloc.rpartition("@")[0]) or None
                    headers = make_headers(proxy_basic_auth=login)
                    self._pools[proxy] = ProxyManager(proxy, proxy_headers=headers, **sizes)
                else:
                    self._pools[proxy] = PoolManager(**sizes)
            return self._pools[proxy]


_making = threading.Lock()


def _client(limits: Downloads, process: int) -> _Client:
    with _making:
        return _made(limits, process)


@lru_cache(maxsize=4)
def _made(limits: Downloads, _process: int) -> _Client:
    return _Client(limits)


def _as_os_error(error: Exception) -> OSError:
    from urllib3 import exceptions

    for kind, code, words in (
        (ValueError, errno.EACCES, "it is no valid URL"),
        (exceptions.NameResolutionError, errno.EHOSTUNREACH, "its host's name is unknown"),
        (exceptions.NewConnectionError, errno.ECONNREFUSED, "its host takes no connection"),
        (exceptions.TimeoutError, errno.ETIMEDOUT, "its host did not answer in time"),
        (exceptions.SSLError, errno.EIO, "its host's certificate or encryption is not accepted"),
        (exceptions.ProxyError, errno.EIO, "the proxy cannot be used"),
    ):
        if isinstance(error, kind):
            return OSError(code, words)
    return OSError(errno.EIO, "the download broke off")
