"""ClickHouse's engine, from chdb-core, behind as much of its HTTP interface as squid uses.

Usage: clickhouse.py FOLDER PORT PASSWORD. It prints a line once it listens, and ends with its input.
"""

import importlib
import os
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

# By name, so that the types can be checked where these are not installed.
chdb = importlib.import_module("chdb")
pyarrow = importlib.import_module("pyarrow")

FOLDER, PORT, PASSWORD = sys.argv[1:]
FORMAT = re.compile(r"(.*)\sformat (\w+)\s*", re.DOTALL | re.IGNORECASE)


def quoted(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


def execute(parameters: dict[str, str], body: bytes) -> tuple[str, bytes]:
    """Returns the format of the result, and the result. Unknown parameters are settings."""
    insert = parameters.pop("query", None)
    output = parameters.pop("default_format", "TabSeparated")
    parameters.pop("wait_end_of_query", None)
    with chdb.connect(FOLDER) as session:
        if database := parameters.pop("database", None):
            session.query(f"use {quoted(database, '`')}")
        if parameters:
            settings = (name + " = " + quoted(value, "'") for name, value in parameters.items())
            session.query("set " + ", ".join(settings))
        if insert and (named := FORMAT.fullmatch(insert)):
            with session.send_insert(named[1], named[2]) as stream:
                stream.append(body)
                stream.finish()
            return output, b""
        sql = body.decode()
        if named := FORMAT.fullmatch(sql):
            sql, output = named[1], named[2]
        return output, session.query(sql, output).bytes()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            self.close_connection = True
            return
        if self.headers.get("X-ClickHouse-Key") != PASSWORD:
            self.refuse(403, "Code: 516. DB::Exception: Authentication failed.")
            return
        if self.headers.get("Content-Encoding") == "zstd":
            body = pyarrow.CompressedInputStream(pyarrow.BufferReader(body), "zstd").read()
        try:
            output, result = execute(dict(parse_qsl(urlsplit(self.path).query)), body)
        except RuntimeError as error:
            self.refuse(500, str(error))
        else:
            self.reply(200, ("X-ClickHouse-Format", output), result)

    def refuse(self, status: int, words: str) -> None:
        code = re.search(r"Code: (\d+)", words)
        self.reply(status, ("X-ClickHouse-Exception-Code", code[1] if code else "0"), words.encode())

    def reply(self, status: int, header: tuple[str, str], body: bytes) -> None:
        self.send_response_only(status)
        self.send_header(*header)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request: object, client_address: object) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError):
            sys.excepthook(*sys.exc_info())


def main() -> None:
    # The engine runs for as long as one session is open.
    with chdb.connect(FOLDER):
        server = Server(("127.0.0.1", int(PORT)), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        print("listening", flush=True)
        sys.stdin.read()
        os._exit(0)


if __name__ == "__main__":
    main()
