"""Real clients as child processes, and the scratch home that they run in.

Each program in `clients/` is one session. Its argument is a JSON plan: the server's `command` and `args`, and
optionally the result to give when asked for `roots`, `sampling` or `elicitation`, which also declares that
capability. For each line on stdin it prints one result: `{"name", "arguments"}` calls a tool, `null` lists them.
"""

import asyncio
import contextlib
import json
import os
import re
import subprocess
import sys
from asyncio.subprocess import PIPE, Process
from pathlib import Path
from typing import Any

import psutil

Json = dict[str, Any]

OUTSIDE = Path(os.environ["MCPOOL_OUTSIDE"])
MCPOOL = os.environ["MCPOOL_BIN"]
NODE = ["node", "--no-warnings"]
CLIENTS = {
    "ts-sdk": [*NODE, str(OUTSIDE / "npm/sdk.ts")],
    "ts-client": [*NODE, str(OUTSIDE / "npm/client.ts")],
    "python": [sys.executable, str(Path(__file__).parent / "clients/python.py")],
    "rmcp": [os.environ["RMCP_CLIENT"]],
}


def text_of(result: Json) -> str:
    """The text of a tool's result, which must not be an error."""
    assert not result.get("isError"), result
    return "\n".join(part["text"] for part in result["content"])


class Session:
    """A child process that speaks JSON lines."""

    def __init__(self, process: Process) -> None:
        assert process.stdin and process.stdout
        self.process, self.stdin, self.stdout = process, process.stdin, process.stdout

    def send(self, message: Json | None) -> None:
        self.stdin.write(json.dumps(message).encode() + b"\n")

    async def receive(self) -> Json:
        line = await self.stdout.readline()
        assert line, f"the client exited with status {await self.process.wait()}"
        message: Json = json.loads(line)
        return message

    async def tools(self) -> set[str]:
        self.send(None)
        return {tool["name"] for tool in (await self.receive())["tools"]}

    async def call(self, tool: str, **arguments: object) -> Json:
        self.send({"name": tool, "arguments": arguments})
        return await self.receive()


class Scratch:
    """A home directory with a pool of its own, and everything that runs in it."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.log = home / "stderr.log"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "MCPOOL_HOME": str(home / "pool")}
        self.sessions: list[Session] = []

    async def spawn(self, *argv: str) -> Session:
        with self.log.open("ab") as log:
            process = await asyncio.create_subprocess_exec(
                *argv, env=self.env, cwd=self.home, stdin=PIPE, stdout=PIPE, stderr=log, limit=1 << 24
            )
        self.sessions.append(Session(process))
        return self.sessions[-1]

    async def open(self, client: str, server: list[str], **answers: Json) -> Session:
        plan = {"command": MCPOOL, "args": ["run", "--", *server], **answers}
        return await self.spawn(*CLIENTS[client], json.dumps(plan))

    async def serve(self, servers: Json) -> tuple[Session, str]:
        """Starts `mcpool serve` on loopback, with no token, and gives its address."""
        config = self.home / "servers.json"
        config.write_text(json.dumps({"mcpServers": servers}))
        front = await self.spawn(MCPOOL, "serve", "--config", str(config), "--listen", "127.0.0.1:0", "--no-auth")
        while not (found := re.search(r"listening on (\S+)\n", self.log.read_text())):
            assert front.process.returncode is None, "mcpool serve did not start"
            await asyncio.sleep(0.02)
        return front, found[1]

    def mcpool(self, *args: str) -> str:
        done = subprocess.run([MCPOOL, *args], env=self.env, capture_output=True, text=True, timeout=30, check=False)
        assert done.returncode == 0, done
        return done.stdout

    def processes(self) -> list[psutil.Process]:
        """Whatever was started with this home, wherever it has been reparented to, and its descendants."""
        found = set()
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.home):
                    found |= {process, *process.children(recursive=True)}
        return list(found)

    def expect_sharing(self, server: list[str], sessions_per_process: list[int]) -> None:
        """Holds both the process table and the pool's own account to the expected sharing."""
        # The servers are scripts, so the first argument is their interpreter.
        running = [p.pid for p in self.processes() if [Path(a).name for a in command_line(p)[1:2]] == server[:1]]
        assert len(running) == len(sessions_per_process), f"{len(running)} processes of {server[0]} are running"
        status = json.loads(self.mcpool("status", "--json"))
        entries = [entry for name in status["byName"].values() for entry in name["entrySummary"]]
        refs = {entry["pid"]: entry["refs"] for entry in entries if entry["refs"]}
        assert sorted(refs) == sorted(running), f"the servers are {running}, but the status is {status}"
        assert sorted(refs.values()) == sorted(sessions_per_process), status

    async def stop(self) -> None:
        """Ends the sessions, stops the pool, and expects nothing to be left."""
        for session in self.sessions:
            session.stdin.close()
        codes = [await session.process.wait() for session in self.sessions]
        assert not any(codes), f"the clients exited with {codes}"
        started = self.processes()
        if daemon := json.loads(self.mcpool("status", "--json")).get("daemon"):
            with contextlib.suppress(psutil.NoSuchProcess):
                started.append(psutil.Process(daemon["pid"]))
        self.mcpool("stop")
        # A client need not wait for its shim to exit. This grace is far below the pool's idle delay.
        _, unreaped = psutil.wait_procs({*started, *self.processes()}, timeout=3)
        left = [line for line in map(command_line, unreaped) if line]
        assert not left, f"left running: {left}"

    async def kill(self) -> None:
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        for session in self.sessions:
            await session.process.wait()


def command_line(process: psutil.Process) -> list[str]:
    """Empty once the process has exited."""
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:
        return []
