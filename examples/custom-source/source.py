"""A custom source that serves a file of finalized blocks, one Portal-shaped line each."""

import json
import sys
from pathlib import Path
from typing import Any

BLOCKS = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
HEAD = {key: BLOCKS[-1]["header"][key] for key in ("number", "hash")}


def stream(query: dict[str, Any]) -> None:
    """Sends whole blocks: squid applies the query's filters and fields itself."""
    print(json.dumps({"head": HEAD["number"], "finalized": HEAD}))
    first, last = query["fromBlock"], query.get("toBlock", HEAD["number"])
    for block in BLOCKS:
        if first <= block["header"]["number"] <= last:
            print(json.dumps(block))
    print()


for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "head":
        print(json.dumps(HEAD))
    else:
        stream(request["query"])
    sys.stdout.flush()
