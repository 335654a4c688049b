"""A small S3 server on loopback, for what MinIO cannot be made to do."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape


class MockS3(ThreadingHTTPServer):
    """All bucket names share one set of objects."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.objects = {}
        self.requests = []
        """The method and the key of each request. A listing's key is empty."""
        self.fault = lambda method, key: None
        """Gives a status and an error code for a request that is to fail."""
        self.conditional = True
        self.ordered = True
        """If false, it lists as a directory bucket does, and ignores `start-after`."""
        self.requester_pays = False
        self.modified = "2026-01-01T00:00:00.000Z"
        self.page = 1000

    def url(self, path):
        return f"s3://{path}?endpoint=http://127.0.0.1:{self.server_port}&anon=true"


@contextmanager
def mock_s3():
    with MockS3() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def _digest(data):
    return hashlib.md5(data).hexdigest()


def _tags(**values):
    return "".join(f"<{name}>{escape(str(value))}</{name}>" for name, value in values.items())


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def respond(self):
        server, url, method = self.server, urlsplit(self.path), self.command
        key = unquote(url.path[1:].partition("/")[2])
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.requests.append((method, key))
        if fault := server.fault(method, key):
            self.fail(*fault)
        elif server.requester_pays and self.headers["x-amz-request-payer"] != "requester":
            self.fail(403, "AccessDenied")
        elif not key:
            self.send(200, self.listing(dict(parse_qsl(url.query))).encode())
        elif method == "DELETE":
            server.objects.pop(key, None)
            self.send(204)
        elif method != "PUT" and key not in server.objects:
            self.fail(404, "NoSuchKey")
        elif method != "PUT":
            self.send(200, server.objects[key])
        elif server.conditional and self.headers["If-None-Match"] and key in server.objects:
            self.fail(412, "PreconditionFailed")
        else:
            server.objects[key] = body
            self.send(200)

    do_GET = do_HEAD = do_PUT = do_DELETE = respond

    def listing(self, query):
        server, prefix = self.server, query.get("prefix", "")
        entries = {}  # The bytes of each object, and None for each folder.
        for key, data in list(server.objects.items()):
            if key.startswith(prefix):
                name, slash, _ = key[len(prefix) :].partition("/")
                if slash and query.get("delimiter"):
                    entries[prefix + name + slash] = None
                else:
                    entries[key] = data
        if server.ordered:
            names = sorted(name for name in entries if name > query.get("start-after", ""))
        else:
            names = sorted(entries, key=lambda name: _digest(name.encode()))
        start = int(query.get("continuation-token", 0))
        end = start + server.page
        text = _tags(IsTruncated=str(end < len(names)).lower(), NextContinuationToken=end)
        for name in names[start:end]:
            if (data := entries[name]) is None:
                text += f"<CommonPrefixes>{_tags(Prefix=name)}</CommonPrefixes>"
            else:
                stamp = _tags(Size=len(data), LastModified=server.modified, ETag=_digest(data))
                text += f"<Contents>{_tags(Key=name)}{stamp}</Contents>"
        return f"<ListBucketResult>{text}</ListBucketResult>"

    def fail(self, status, code):
        self.send(status, f"<Error>{_tags(Code=code, Message=code)}</Error>".encode())

    def send(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
