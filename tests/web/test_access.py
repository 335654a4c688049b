"""Without a token, `cbir serve` is for the user who started it."""

import re
import socket
import sys
import threading

import pytest

import cbir_tasks as cbir
from cbir_tasks.web import connections, peers, server
from tests.conftest import missing
from tests.support.servers import running, wait_for
from tests.support.strangers import curl
from tests.web.test_api import serving, small_store

ROUTES = ["", "static/page.js", "api/info", "api/thumbnail?path=red.png", "api/search?id=red.png"]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return small_store(tmp_path_factory.mktemp("access"))


@pytest.fixture(
    params=[
        ("127.0.0.1", "127.0.0.1"),
        ("127.0.0.2", "127.0.0.2"),
        ("::1", "[::1]"),
        ("127.0.0.1", "[::ffff:127.0.0.1]"),
    ],
    ids=lambda pair: pair[1],
)
def address(request, store):
    """A server's URL and the options with which curl reaches it by one kind of address."""
    host, dialed = request.param
    if ":" in dialed:
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError:
            missing("IPv6 on loopback")
    with serving(store, host=host) as site:
        yield f"http://localhost:{site.port}/", ["--connect-to", f"::{dialed}:"]


def test_the_owner_gets_in_and_a_stranger_does_not(address, store):
    url, options = address
    assert {curl(url + route, *options)[0] for route in ROUTES} == {200}
    upload = ["--data-binary", f"@{store.parent}/photos/red.png"]
    assert curl(f"{url}api/search", *options, *upload)[0] == 200
    for route in ROUTES:
        status, body = curl(url + route, *options, stranger=True)
        assert status == 403 and b"CBIR_TOKEN" in body


def test_naming_the_owner_s_connection_does_not_let_a_stranger_in(store):
    with serving(store) as site, socket.create_connection(("127.0.0.1", site.port)) as own:
        claim = f"X-Forwarded-For: 127.0.0.1:{own.getsockname()[1]}"
        assert curl(site.url, "-H", claim)[0] == 200
        assert curl(site.url, "-H", claim, stranger=True)[0] == 403


def test_a_token_lets_in_a_proxy_of_another_account_and_binds_the_owner(store):
    with serving(store, "secret") as site:
        passed_on = ["-H", "Authorization: Bearer secret", "-H", "Host: photos.invalid"]
        assert curl(site.url)[0] == 401
        assert curl(site.url, *passed_on, stranger=True)[0] == 200
        assert curl(site.url, stranger=True)[0] == 401


def test_a_connection_is_looked_up_once(store, monkeypatch):
    asked = []
    monkeypatch.setattr(connections, "is_own_user", lambda each: not asked.append(each))
    with serving(store) as site:
        status, bodies = curl(f"{site.url}api/images?offset=[0-2]")
    assert (status, bodies.count(b'"total"'), len(asked)) == (200, 3, 1)


def test_only_an_open_socket_has_a_user():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        here = listener.getsockname()
        with socket.create_connection(here) as client, listener.accept()[0] as connection:
            client.shutdown(socket.SHUT_WR)
            assert peers.is_own_user(connection)
            client.close()  # The kernel may now call it root's.
            assert not peers.is_own_user(connection)
        assert peers._user_of(socket.AF_INET, here, ("127.0.0.1", 1)) is None
    assert peers._user_of(socket.AF_INET, here, ("127.0.0.1", 1)) is None


def test_where_users_cannot_be_told_apart_a_printed_link_is_the_way_in(store, monkeypatch):
    monkeypatch.setattr(socket, "AF_NETLINK", 9999)  # No kernel has this family.
    with serving(store) as site:
        assert curl(site.url)[0] == 403

    told, servers, web_server = [], [], server.web_server
    monkeypatch.setattr(
        server, "web_server", lambda *given: servers.append(web_server(*given)) or servers[0]
    )
    arguments = cbir.open_store(store), "127.0.0.1", 0, None, told.append
    thread = threading.Thread(target=server.serve, args=arguments, daemon=True)
    thread.start()
    link = wait_for(lambda: re.search(r"(http\S+)\?token=\w{32}$", " ".join(told)), "the link")
    try:
        assert curl(link[1])[0] == 401
        assert curl(link[0], "--location", "--cookie", "")[0] == 200
    finally:
        servers[0].should_exit = True
        thread.join()


def test_the_command_writes_no_upload_to_disk_and_warns_of_a_visible_token(store, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    # Larger than what web frameworks keep in memory.
    upload = (store.parent / "photos/red.png").read_bytes() + bytes(3 * 1024**2)
    (tmp_path / "upload").write_bytes(upload)
    command = [sys.executable, "-m", "cbir_cli", "serve", store, "--port", 0, "--token", "secret"]
    with running(command, log := tmp_path / "log", {"TMPDIR": str(scratch)}):
        url = wait_for(lambda: re.search(r"http\S+/\n", log.read_text()), "the address")[0].strip()
        before = scratch.stat().st_mtime_ns
        options = ["--oauth2-bearer", "secret", "--data-binary", f"@{tmp_path}/upload"]
        assert curl(f"{url}api/search", *options)[0] == 200
        assert scratch.stat().st_mtime_ns == before
    assert "Set CBIR_TOKEN instead" in log.read_text() and "secret" not in log.read_text()
