"""The official conformance suite's server scenarios, through `mcpool serve`. Start it with `run`."""

import asyncio
import json
import re
import socket
import sys
import urllib.request
from collections.abc import Awaitable, Callable
from functools import partial

from session import OUTSIDE, Json, Scratch

# Each revision, and how many scenarios it requires.
REVISIONS = {"2025-11-25": 30, "2026-07-28": 37}
STATELESS = "2026-07-28"
REFERENCE = OUTSIDE / "reference"
POLL_SECONDS = 0.1


async def on_stdio(scratch: Scratch) -> Json:
    program = "from mcp_everything_server.server import mcp; mcp.run()"
    return {"command": sys.executable, "args": ["-c", program], "env": {"PYTHONPATH": str(REFERENCE)}}


async def on_http(scratch: Scratch) -> Json:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # It listens on 127.0.0.1.
    server = [sys.executable, "-m", "mcp_everything_server", "--port", str(port), "--log-level", "warning"]
    # The wrapper ends it when its input closes, as a session does.
    wrapper = '"$@" & read -r _; kill -9 $!; wait'
    await scratch.spawn("sh", "-c", wrapper, "sh", "env", f"PYTHONPATH={REFERENCE}", *server)
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return {"type": "http", "url": f"http://127.0.0.1:{port}/mcp"}
        await asyncio.sleep(POLL_SECONDS)


def warm_up(url: str) -> None:
    """Some stateless checks give a server half a second, which is less than it takes to start."""
    meta = {"io.modelcontextprotocol/protocolVersion": STATELESS, "io.modelcontextprotocol/clientCapabilities": {}}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": {"_meta": meta}}).encode()
    headers = {"Content-Type": "application/json", "MCP-Protocol-Version": STATELESS, "Mcp-Method": "tools/list"}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, body, headers), timeout=60) as response:
        assert b'"tools"' in response.read()


def required(revision: str) -> list[str]:
    text = (OUTSIDE / f"npm/node_modules/@modelcontextprotocol/conformance/requirements/{revision}.yaml").read_text()
    section = re.search(r"^server:\n((?:  - .*\n)+)", text, re.MULTILINE)
    assert section, f"the requirements of {revision} have no server section"
    return re.findall(r"- (\S+)", section[1])


async def conforms(upstream: Callable[[Scratch], Awaitable[Json]], revision: str, scratch: Scratch) -> None:
    front, address = await scratch.serve({"reference": await upstream(scratch)})
    url = f"{address}/mcp/reference"
    if revision == STATELESS:
        await asyncio.to_thread(warm_up, url)
    results = scratch.home / "results"
    suite = await scratch.spawn("conformance", "server", "--url", url, "--requirements", revision, "-o", str(results))
    await suite.process.communicate()

    faults = {}
    scenarios = required(revision)
    for scenario in scenarios:
        (file,) = results.glob(f"server-{scenario}-[0-9][0-9][0-9][0-9]-*/checks.json")
        checks = json.loads(file.read_text())
        failed = [check.get("errorMessage", check["id"]) for check in checks if check["status"] == "FAILURE"]
        if failed or not any(check["status"] == "SUCCESS" for check in checks):
            faults[scenario] = failed
    print(f"       {len(scenarios) - len(faults)}/{len(scenarios)} scenarios of {revision}")
    assert not faults, json.dumps(faults, indent=1)
    assert len(scenarios) == REVISIONS[revision], scenarios
    assert suite.process.returncode == 0
    front.process.terminate()
    assert await front.process.wait() == 0


def checks() -> dict[str, Callable[[Scratch], Awaitable[None]]]:
    return {
        f"conformance: {revision} through serve, to a server on {name}": partial(conforms, upstream, revision)
        for name, upstream in (("stdio", on_stdio), ("http", on_http))
        for revision in REVISIONS
    }
