"""Real agent programs, run offline and with no account."""

import asyncio
import json
from pathlib import Path
from typing import Self

from session import OUTSIDE, Json, Scratch, Session, text_of


def put(scratch: Scratch, path: str, text: str) -> Path:
    file = scratch.home / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode())
    return file


async def refusing_provider() -> str:
    """The URL of a loopback port of our own that hangs up on every caller."""
    server = await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0)
    return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"


async def configure_codex(scratch: Scratch, servers: str) -> Path:
    # No turn is started, so the model provider is never called: naming one avoids the default and its login.
    settings = f"""
        model_provider = "unused"
        check_for_update_on_startup = false
        analytics.enabled = false
        feedback.enabled = false
        features = {{ plugins = false, apps = false }}

        [model_providers.unused]
        name = "unused"
        base_url = {json.dumps(await refusing_provider())}
    """
    return put(scratch, ".codex/config.toml", settings + servers)


class Codex:
    """`codex app-server`."""

    def __init__(self, app: Session, home: Path) -> None:
        self.app, self.home = app, home

    @classmethod
    async def start(cls, scratch: Scratch) -> Self:
        codex = cls(await scratch.spawn("codex", "app-server"), scratch.home)
        await codex.request("initialize", clientInfo={"name": "interop", "version": "1"})
        codex.app.send({"method": "initialized"})
        return codex

    async def request(self, method: str, **params: object) -> Json:
        self.app.send({"id": method, "method": method, "params": params})
        while (message := await self.app.receive()).get("id") != method:
            pass
        assert "result" in message, message
        return dict(message["result"])

    async def thread(self) -> str:
        return str((await self.request("thread/start", cwd=str(self.home)))["thread"]["id"])

    async def call(self, thread: str, server: str, tool: str, **arguments: object) -> str:
        method = "mcpServer/tool/call"
        return text_of(await self.request(method, threadId=thread, server=server, tool=tool, arguments=arguments))


async def output_of(scratch: Scratch, *argv: str) -> str:
    """All that a command prints, on either stream."""
    start = scratch.log.stat().st_size
    session = await scratch.spawn(*argv)
    session.stdin.close()
    printed = await session.stdout.read()
    await session.process.wait()
    return (printed + scratch.log.read_bytes()[start:]).decode(errors="replace")


async def gemini_list(scratch: Scratch) -> str:
    scratch.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
    return await output_of(scratch, "gemini", "mcp", "list")


async def opencode_list(scratch: Scratch) -> str:
    scratch.env |= {f"OPENCODE_DISABLE_{what}": "1" for what in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS")}
    # The package's own launcher needs an install script, and none is run.
    program = min((OUTSIDE / "npm/node_modules").glob("opencode-*/bin/opencode"))
    return await output_of(scratch, str(program), "mcp", "list")
