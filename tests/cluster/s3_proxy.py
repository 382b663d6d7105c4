"""A proxy in front of the S3 server, which can refuse a request, drop its connection, and serve TLS."""

import asyncio
import re
import threading
from contextlib import contextmanager, suppress
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

UNAVAILABLE, THROTTLED, INTERNAL_ERROR = (503, "ServiceUnavailable"), (503, "SlowDown"), (500, "InternalError")
DENIED, DROPPED = (403, "AccessDenied"), (0, "")


class Request(NamedTuple):
    method: str
    key: str  # of the object, or the prefix of a listing
    is_from_jvm: bool
    region: str | None  # for which it is signed


class S3Proxy:
    """Forwards one request per connection, unless `choose_fault(request)` returns one of the faults above."""

    def __init__(self, upstream_url):
        self.upstream, self.url, self.requests, self.fault_count = urlsplit(upstream_url), None, [], 0
        self.choose_fault = lambda request: None

    async def handle_connection(self, reader, writer):
        with suppress(OSError, EOFError):
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
            self.requests.append(request := parse_request(head))
            if fault := self.choose_fault(request):
                self.fault_count += 1
                if fault != DROPPED:
                    await send_error(reader, writer, head, *fault)
            else:
                upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", self.upstream.port)
                head = re.sub(r"(?im)^connection:.*\n", "", head).removesuffix("\r\n")
                upstream_writer.write(f"{head}Connection: close\r\n\r\n".encode())
                upload = asyncio.create_task(copy_stream(reader, upstream_writer))
                await copy_stream(upstream_reader, writer)
                upload.cancel()
                upstream_writer.close()
        writer.close()


@contextmanager
def start_proxy(upstream_url, tls_context=None):
    proxy, loop = S3Proxy(upstream_url), asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(proxy.handle_connection, "127.0.0.1", 0, ssl=tls_context))
    proxy.url = f"http{'s' * bool(tls_context)}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield proxy
    finally:
        loop.call_soon_threadsafe(server.close)
        loop.call_soon_threadsafe(loop.stop)


def parse_request(head):
    method, target, _ = head.split(" ", 2)
    url, region = urlsplit(target), re.search(r"Credential=[^/]+/\d+/([^/]+)/", head)
    key = unquote(url.path[1:]).partition("/")[2] or parse_qs(url.query).get("prefix", [""])[0]
    return Request(method, key, "aws-sdk-java" in head, region and region[1])


async def copy_stream(reader, writer):
    with suppress(OSError):
        while block := await reader.read(2**16):
            writer.write(block)
            await writer.drain()


async def send_error(reader, writer, head, status, code):
    if (length := re.search(r"(?im)^content-length: (\d+)", head)) and "100-continue" not in head:
        await reader.readexactly(int(length[1]))
    body = "" if head.startswith("HEAD") else f"<Error><Code>{code}</Code><Message>{code}</Message></Error>"
    writer.write(f"HTTP/1.1 {status} {code}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n{body}".encode())
    await writer.drain()
