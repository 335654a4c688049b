"""Ask Linux which user is at the other end of a loopback connection. See sock_diag(7)."""

import os
import socket
import struct
import sys
from typing import Any

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_LOOPBACK_DEVICE, _LISTENING, _ANY = 1, 10, 0xFFFFFFFF
_HEADER = struct.Struct("=IHH8x")
"""Of `nlmsghdr`: length, type and flags."""
_ENDS = struct.Struct("!HH16s16s")
"""Of `inet_diag_sockid`: a socket's own and its remote port, and then the two addresses."""
_REQUEST = struct.Struct("=BB2xI36sIII")
"""Of `inet_diag_req_v2`: family, protocol, states, ends, device and the two halves of a cookie."""
_ANSWER = struct.Struct("=xB62xII")
"""Of `inet_diag_msg`: state, user and inode."""


def is_own_user(connection: socket.socket) -> bool:
    """Whether the other end is known to belong to the user who runs this process."""
    if sys.platform != "linux":
        return False
    try:
        user = _user_of(connection.family, connection.getpeername(), connection.getsockname())
    except OSError:
        return False
    return user == os.geteuid()


def knows_own_user() -> bool:
    """Whether this system tells whose a connection is. Some sandboxes of Linux do not."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as connection,
    ):
        return is_own_user(connection)


def _user_of(family: int, own: tuple[Any, ...], remote: tuple[Any, ...]) -> int | None:
    """The user of the open TCP socket with these ends. The kernel finds it by hash."""
    addresses = (socket.inet_pton(family, end[0]) for end in (own, remote))
    ends = _ENDS.pack(own[1], remote[1], *addresses)
    request = _REQUEST.pack(family, socket.IPPROTO_TCP, _ANY, ends, _LOOPBACK_DEVICE, _ANY, _ANY)
    header = _HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.connect((0, 0))  # No other process may then answer.
        kernel.send(header + request)
        answer = kernel.recv(8192, socket.MSG_DONTWAIT)  # It is queued before `send` returns.
    if _HEADER.unpack_from(answer)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    state, user, inode = _ANSWER.unpack_from(answer, _HEADER.size)
    # For want of the connection, the kernel gives a listener on its port. And a socket that was
    # closed has no inode, and may be reported as root's.
    return int(user) if state != _LISTENING and inode else None
