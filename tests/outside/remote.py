"""Each remote transport against the TypeScript SDK's server, and the conformance suite's client scenarios."""

import asyncio
import itertools
import shlex
import subprocess
import sys
from asyncio.subprocess import PIPE, STDOUT
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from session import MCPOOL, NODE, OUTSIDE, Json, Scratch, Session, text_of

TRANSPORTS = {
    "http": ["https://127.0.0.1:{}/mcp"],
    "sse": ["https://127.0.0.1:{}/sse", "--transport", "sse"],
    "sse by fallback": ["https://127.0.0.1:{}/sse"],
    "ws": ["wss://127.0.0.1:{}/ws"],
}
INTERRUPTED = -31001


def certify(scratch: Scratch, name: str, host: str = "IP:127.0.0.1") -> Path:
    """A self-signed certificate, with its key beside it."""
    certificate = scratch.home / f"{name}.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    extensions = ["-addext", f"subjectAltName={host}", "-addext", "basicConstraints=critical,CA:FALSE"]
    files = ["-out", str(certificate), "-keyout", str(certificate.with_suffix(".key"))]
    subprocess.run([*request.split(), *extensions, *files], check=True, capture_output=True)
    return certificate


async def start(scratch: Scratch, certificate: Path, port: int = 0) -> tuple[Session, int]:
    files = str(certificate), str(certificate.with_suffix(".key"))
    server = await scratch.spawn(*NODE, str(OUTSIDE / "npm/server.ts"), str(port), *files)
    return server, int(await server.stdout.readline())


class Caller:
    """A session through `mcpool run --url`, which trusts one certificate or else the system's."""

    def __init__(self, session: Session) -> None:
        self.session, self.ids = session, itertools.count(1)

    @classmethod
    async def open(cls, scratch: Scratch, transport: str, port: int, trusted: Path | None) -> tuple["Caller", Json]:
        url, *options = TRANSPORTS[transport]
        # Relative, since the daemon is in another folder.
        trust = [f"SSL_CERT_FILE={trusted.name}"] if trusted else []
        caller = cls(await scratch.spawn("env", *trust, MCPOOL, "run", "--url", url.format(port), *options))
        info = {"name": "remote", "version": "1"}
        reply = await caller.request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=info)
        if "result" in reply:
            caller.session.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return caller, reply

    async def request(self, method: str, **params: object) -> Json:
        self.session.send({"jsonrpc": "2.0", "id": next(self.ids), "method": method, "params": params})
        while "id" not in (reply := await self.session.receive()):
            pass
        return reply

    async def call(self, tool: str) -> Json:
        return await self.request("tools/call", name=tool, arguments={})

    async def expect_pid(self, server: Session) -> None:
        reply = await self.call("pid")
        assert "result" in reply, reply
        assert text_of(reply["result"]) == str(server.process.pid), reply


async def drop(transport: str, scratch: Scratch) -> None:
    certificate = certify(scratch, "server")
    server, port = await start(scratch, certificate)
    caller, _ = await Caller.open(scratch, transport, port, certificate)
    await caller.expect_pid(server)
    reply = await caller.call("drop")
    assert reply["error"]["code"] == INTERRUPTED, reply
    await caller.expect_pid(server)
    server.stdin.close()
    assert await server.stdout.read() == b"dropping\n", "the call must run once"


async def restart(transport: str, scratch: Scratch) -> None:
    certificate = certify(scratch, "server")
    server, port = await start(scratch, certificate)
    caller, _ = await Caller.open(scratch, transport, port, certificate)
    call = asyncio.create_task(caller.call("hang"))
    assert await server.stdout.readline() == b"hanging\n"
    server.stdin.close()
    await server.process.wait()
    reply = await call
    assert reply["error"]["code"] == INTERRUPTED, reply
    server, _ = await start(scratch, certificate, port)
    # A private connection that was lost between calls says so once.
    reply = await caller.call("pid")
    assert "result" in reply or "state is gone" in reply["error"]["message"], reply
    await caller.expect_pid(server)


async def bad_certificate(transport: str, scratch: Scratch) -> None:
    good, misnamed = certify(scratch, "good"), certify(scratch, "misnamed", "DNS:other.test")
    server, port = await start(scratch, good)
    _, misnamed_port = await start(scratch, misnamed)
    # This session starts the daemon, so the others show that its trust does not pass to them.
    caller, _ = await Caller.open(scratch, transport, port, good)
    await caller.expect_pid(server)
    for at, trusted, why in [(port, None, "UnknownIssuer"), (misnamed_port, misnamed, "not valid for name")]:
        _, reply = await Caller.open(scratch, transport, at, trusted)
        assert why in reply["error"]["message"], reply


def required_scenarios(revision: str) -> list[str]:
    requirements = OUTSIDE / f"npm/node_modules/@modelcontextprotocol/conformance/requirements/{revision}.yaml"
    listed = requirements.read_text().partition("\nclient:\n")[2].partition("\nnot_scored:")[0]
    return [line.removeprefix("  - ") for line in listed.splitlines() if line.startswith("  - ")]


async def conformance(revision: str, scenario: str, scratch: Scratch) -> None:
    """One scenario at a time: the suite would run them all at once, and one of them times a pause."""
    client = shlex.join([sys.executable, str(Path(__file__).with_name("conformance_client.py"))])
    options = ["--command", client, "--scenario", scenario, "--spec-version", revision, "--force"]
    env = {**scratch.env, "MCPOOL_BIN": MCPOOL}
    suite = await asyncio.create_subprocess_exec(
        "conformance", "client", *options, env=env, cwd=scratch.home, stdout=PIPE, stderr=STDOUT
    )
    output = (await suite.communicate())[0].decode()
    faults = [line for line in output.splitlines() if line and "INFO" not in line and "SUCCESS" not in line]
    assert suite.returncode == 0 and "OVERALL: PASSED" in output, "\n".join(faults)


def checks() -> dict[str, Callable[[Scratch], Awaitable[None]]]:
    found: dict[str, Callable[[Scratch], Awaitable[None]]] = {}
    for transport in TRANSPORTS:
        found[f"remote {transport}: a drop fails the open call, and the next works"] = partial(drop, transport)
        found[f"remote {transport}: a session outlives a restart of the server"] = partial(restart, transport)
        found[f"remote {transport}: a bad certificate is refused"] = partial(bad_certificate, transport)
    for revision, count in [("2025-11-25", 18), ("2026-07-28", 32)]:
        scenarios = required_scenarios(revision)
        assert len(scenarios) == count, scenarios
        for scenario in scenarios:
            found[f"client conformance {revision}: {scenario}"] = partial(conformance, revision, scenario)
    return found
