"""Which era real clients end up in through `mcpool run`, and that they work in it."""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from agents import Codex, configure_codex
from session import MCPOOL, OUTSIDE, Json, Scratch, Session, text_of

STATELESS = "2026-07-28"
# These clients try the stateless era first.
PROBERS = ("ts-client", "python")
OLD_RMCP = [str(OUTSIDE / "old-rmcp/bin/old-rmcp")]


def dual(start_seconds: int = 0) -> list[str]:
    return [sys.executable, str(Path(__file__).parent / "servers/dual.py"), str(start_seconds)]


def identity(result: Json) -> tuple[str, str]:
    """The protocol version of a call as the server saw it, and the server's process id."""
    version, pid = text_of(result).split()
    return version, pid


async def whoami(session: Session) -> tuple[str, str]:
    return identity(await session.call("whoami"))


async def settle_era(scratch: Scratch) -> str:
    """Starts a stateless process and gives its id. On a busy machine, a client would fall back from a cold start."""
    session = await scratch.spawn(MCPOOL, "run", "--", *dual())
    meta = {"io.modelcontextprotocol/protocolVersion": STATELESS, "io.modelcontextprotocol/clientCapabilities": {}}
    session.send({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "whoami", "_meta": meta}})
    version, pid = identity((await session.receive())["result"])
    assert version == STATELESS, version
    return pid


async def stateless(scratch: Scratch) -> None:
    async def use(client: str, name: str) -> tuple[str, str]:
        session = await scratch.open(client, dual(), elicitation={"action": "accept", "content": {"name": name}})
        assert await session.tools() == {"whoami", "greet"}
        for _ in range(10):
            reply = text_of(await session.call("greet"))
            assert reply == f"Hello, {name}", reply
        return await whoami(session)

    # Python would otherwise add this to its own environment, which keeps its sessions apart.
    scratch.env["LC_CTYPE"] = "C.UTF-8"
    pid = await settle_era(scratch)
    seen = await asyncio.gather(*(use(client, f"{client} {n}") for client in PROBERS for n in range(2)))
    assert set(seen) == {(STATELESS, pid)}, (seen, scratch.mcpool("status"))
    old_version, old_pid = await whoami(await scratch.open("ts-sdk", dual()))
    assert old_version == "2025-11-25" and old_pid != pid, (old_version, old_pid)


async def slow(client: str, scratch: Scratch) -> None:
    version, _ = await whoami(await scratch.open(client, dual(start_seconds=8)))
    assert version == "2025-11-25", version


async def fallback(server: list[str], reason: str, client: str, scratch: Scratch) -> None:
    for _ in range(2):
        session = await scratch.open(client, server)
        assert "echo" in text_of(await session.call("echo", message="echo")).lower()
    log = scratch.mcpool("logs")
    assert reason in log and log.count("did not start") == 1, log
    assert "#1 started" in log and "#2" not in log, log


async def codex(scratch: Scratch) -> None:
    await configure_codex(
        scratch,
        f"""
        [mcp_servers.dual]
        command = {json.dumps(MCPOOL)}
        args = {json.dumps(["run", "--", *dual()])}
        env_vars = ["MCPOOL_HOME"]
        startup_timeout_sec = 120
        """,
    )
    app = await Codex.start(scratch)
    # The first thread may fall back from a slow start, and its probe still comes up.
    seen = [(await app.call(await app.thread(), "dual", "whoami")).split() for _ in range(3)]
    assert seen[1] == seen[2] and seen[1][0] == STATELESS, (seen, scratch.mcpool("status"))


def checks() -> dict[str, Callable[[Scratch], Awaitable[None]]]:
    found: dict[str, Callable[[Scratch], Awaitable[None]]] = {
        "eras: four sessions of two SDKs share a stateless process, and each gives its own input": stateless,
        "eras: the threads of codex share a stateless process": codex,
    }
    for client in PROBERS:
        found[f"eras: {client} falls back from a slow start"] = partial(slow, client)
        found[f"eras: {client} falls back against server-everything"] = partial(
            fallback, ["mcp-server-everything"], "-32601", client
        )
        found[f"eras: {client} falls back against an old rmcp"] = partial(fallback, OLD_RMCP, "exited", client)
    return found
