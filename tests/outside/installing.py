"""`mcpool install`, then a real agent, then `mcpool uninstall`.

Each agent has `time`, which is known and so shared, and `everything`, which is not and so stays private.
"""

import json
import re
from collections.abc import Awaitable, Callable
from pathlib import Path

from agents import Codex, configure_codex, gemini_list, opencode_list, put
from session import Scratch


async def codex_config(scratch: Scratch) -> Path:
    servers = """
        [mcp_servers.time]
        command = 'mcp-server-time'  # from PyPI
        args = ["--local-timezone", "UTC"]
        startup_timeout_sec = 100

        [mcp_servers.everything]
        command = "mcp-server-everything"
        startup_timeout_sec = 100
    """
    return await configure_codex(scratch, servers)


async def codex_connects(scratch: Scratch) -> None:
    codex = await Codex.start(scratch)
    thread = await codex.thread()
    assert await codex.call(thread, "everything", "echo", message="hello") == "Echo: hello"
    assert json.loads(await codex.call(thread, "time", "get_current_time", timezone="UTC"))["timezone"] == "UTC"


async def gemini_config(scratch: Scratch) -> Path:
    # The zone is a variable, to show that the client still expands it.
    scratch.env["ZONE"] = "UTC"
    settings = """{
      "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
      "privacy": {"usageStatisticsEnabled": false},
      "telemetry": {"enabled": false},
      "mcpServers": {
        // from PyPI
        "time": {"command": "mcp-server-time", "args": ["--local-timezone", "$ZONE"], "timeout": 100000},
        "everything": {"command": "mcp-server-everything", "timeout": 100000}
      }
    }"""
    return put(scratch, ".gemini/settings.json", settings)


async def gemini_connects(scratch: Scratch) -> None:
    expect_connected(await gemini_list(scratch))


async def opencode_config(scratch: Scratch) -> Path:
    scratch.env["ZONE"] = "UTC"
    settings = """{
      "$schema": "https://opencode.ai/config.json",
      "mcp": {
        // from PyPI
        "time": {"type": "local", "command": ["mcp-server-time", "--local-timezone", "{env:ZONE}"], "timeout": 100000},
        "everything": {"type": "local", "command": ["mcp-server-everything"], "timeout": 100000},
      },
    }"""
    return put(scratch, ".config/opencode/opencode.jsonc", settings)


async def opencode_connects(scratch: Scratch) -> None:
    expect_connected(await opencode_list(scratch))


def expect_connected(listing: str) -> None:
    """Both list commands exit with 0 when a server fails, so their words are all there is."""
    plain = re.sub(r"\x1b\[[0-9;]*m", "", listing)
    for name in ("time", "everything"):
        assert re.search(rf"✓ {name}\b.* connected$", plain, re.IGNORECASE | re.MULTILINE), plain


AGENTS: dict[str, tuple[Callable[[Scratch], Awaitable[Path]], Callable[[Scratch], Awaitable[None]]]] = {
    "codex": (codex_config, codex_connects),
    "gemini": (gemini_config, gemini_connects),
    "opencode": (opencode_config, opencode_connects),
}


async def install_and_uninstall(agent: str, scratch: Scratch) -> None:
    configure, connects = AGENTS[agent]
    # The default home, as after a real install: Codex would not pass the variable on.
    del scratch.env["MCPOOL_HOME"]
    file = await configure(scratch)
    original = file.read_bytes()

    assert "Changed" in scratch.mcpool("install", "--yes")
    await connects(scratch)
    # A shim that had bypassed the pool would have left no entry, and no log.
    status = json.loads(scratch.mcpool("status", "--json"))
    assert [entry["pooled"] for entry in status["byName"]["time"]["entrySummary"]] == [True], status
    assert "Starting default (STDIO) server" in scratch.mcpool("logs", "everything")

    scratch.mcpool("uninstall", "--yes")
    assert file.read_bytes() == original, file.read_text()
