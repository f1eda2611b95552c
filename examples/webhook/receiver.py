"""Keeps transfers.sqlite equal to the chain. Needs `pip install standardwebhooks`."""

import os
import sqlite3
from http.server import BaseHTTPRequestHandler, HTTPServer

from standardwebhooks.webhooks import Webhook, WebhookVerificationError

webhook = Webhook(os.environ["HOOK_SECRET"])
db = sqlite3.connect("transfers.sqlite")
db.execute("create table if not exists transfers (block, log_index, value, primary key (block, log_index))")


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        try:
            message = webhook.verify(body, dict(self.headers))
        except WebhookVerificationError:
            self.send_error(401)
            return
        first_dropped = message["from"] if message["type"] == "blocks" else message["to"] + 1
        with db:
            db.execute("delete from transfers where block >= ?", [first_dropped])
            rows = message.get("rows", {}).get("transfers", [])
            db.executemany("insert into transfers values (:block_number, :log_index, :value)", rows)
        self.send_response(204)
        self.end_headers()


HTTPServer(("127.0.0.1", int(os.environ.get("PORT", "8080"))), Receiver).serve_forever()
