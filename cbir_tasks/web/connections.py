"""Tell each request whether its connection comes from the user who runs the server."""

from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

from .guards import OWN_USER
from .peers import is_own_user


class IdentifiedConnection(H11Protocol):
    """It asks the socket, since `X-Forwarded-For` can set the address that a request shows."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        own = is_own_user(transport.get_extra_info("socket"))
        self.app_state = self.app_state | {OWN_USER: own}
