"""What the errors of remote file systems mean, as the errno by which callers decide to retry."""

import errno
import re

_BY_KIND: dict[type, int] = {
    FileNotFoundError: errno.ENOENT,
    FileExistsError: errno.EEXIST,
    PermissionError: errno.EACCES,
    OSError: errno.EIO,
}
_BY_STATUS = {
    401: errno.EACCES,
    403: errno.EACCES,
    408: errno.ETIMEDOUT,
    412: errno.EEXIST,  # An exclusive create has lost.
    429: errno.EBUSY,
    501: errno.ENOSYS,
    503: errno.EBUSY,
}


def classify(error: Exception) -> tuple[type[OSError], int, str | None]:
    """The built-in class and the errno for an error, and a reason if its own is not plain."""
    status, code = _answer(error)
    if code in ("InvalidObjectState", "BlobArchived"):
        return PermissionError, errno.EACCES, "it is archived, and must be restored first"
    if status in _BY_STATUS or status >= 500:
        return OSError, _BY_STATUS.get(status, errno.EIO), None
    if isinstance(error, OSError):
        kind = next(k for k in type(error).__mro__ if k.__module__ == "builtins")
        return kind, error.errno or _BY_KIND.get(kind, 0), None
    if re.search("Credential|Profile|Token", type(error).__name__):
        return PermissionError, errno.EACCES, None
    # Archives report a missing file with a KeyError.
    return OSError, errno.ENOENT if isinstance(error, KeyError) else errno.EIO, None


def _answer(error: Exception) -> tuple[int, str | None]:
    """The HTTP status and the service's error code, or 0 and None if no server answered."""
    response = getattr(error.__cause__, "response", None)
    if isinstance(response, dict):  # s3fs keeps botocore's error as the cause of its own.
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        return status, response.get("Error", {}).get("Code")
    # The errors of Azure's library and of aiohttp.
    status = getattr(error, "status_code", None) or getattr(error, "status", None)
    return status if isinstance(status, int) else 0, getattr(error, "error_code", None)
