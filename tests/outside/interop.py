"""Real clients calling real servers through `mcpool run`. Start it with `run`."""

import asyncio
import json
import sys
import tempfile
import traceback
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

import conformance
import eras
import remote
from agents import Codex, configure_codex
from installing import AGENTS, install_and_uninstall
from session import CLIENTS, MCPOOL, Scratch, Session, text_of

Check = Callable[[Scratch], Awaitable[None]]

EVERYTHING = ["mcp-server-everything"]
TIME = ["mcp-server-time", "--local-timezone", "UTC"]
CHECK_SECONDS = 240


async def everything(client: str, scratch: Scratch) -> None:
    async def use(name: str) -> None:
        session = await scratch.open(client, EVERYTHING)
        assert {"echo", "get-sum"} <= await session.tools()
        for turn in range(20):
            reply = text_of(await session.call("echo", message=f"{name} {turn}"))
            assert reply == f"Echo: {name} {turn}", reply

    await asyncio.gather(use("ann"), use("bob"), use("cyd"))
    scratch.expect_sharing(EVERYTHING, [3])


async def filesystem(client: str, scratch: Scratch) -> None:
    # The server starts with access to both folders, so only a session's roots keep it out of the other.
    files = scratch.home / "files"
    server = ["mcp-server-filesystem", str(files)]
    for name in ("red", "blue"):
        (files / name).mkdir(parents=True)
        (files / name / "note").write_text(f"{name} secret")

    async def use(own: str, other: str) -> None:
        session = await scratch.open(client, server, roots={"roots": [{"uri": (files / own).as_uri()}]})
        first = await session.call("read_text_file", path=str(files / other / "note"))
        assert first.get("isError") and "Access denied" in json.dumps(first), f"{own} read {first}"
        reply = text_of(await session.call("read_text_file", path=str(files / own / "note")))
        assert reply == f"{own} secret", reply

    await asyncio.gather(use("red", "blue"), use("blue", "red"))
    await use("red", "blue")
    scratch.expect_sharing(server, [2, 1])


async def time(client: str, scratch: Scratch) -> None:
    async def use(zone: str, noon_utc: str) -> None:
        session = await scratch.open(client, TIME)
        assert "convert_time" in await session.tools()
        reply = text_of(await session.call("convert_time", source_timezone="UTC", time="12:00", target_timezone=zone))
        assert json.loads(reply)["target"]["datetime"].endswith(noon_utc), reply

    await asyncio.gather(use("Asia/Tokyo", "T21:00:00+09:00"), use("Asia/Kolkata", "T17:30:00+05:30"))
    scratch.expect_sharing(TIME, [2])


async def asking(capability: str, client: str, scratch: Scratch) -> None:
    async def open_as(name: str) -> Session:
        session = await scratch.open(
            client,
            EVERYTHING,
            sampling={"model": "none", "role": "assistant", "content": {"type": "text", "text": f"I am {name}"}},
            elicitation={"action": "accept", "content": {"name": f"I am {name}"}},
        )
        text_of(await session.call("echo", message=name))
        return session

    async def ask(session: Session, name: str) -> None:
        arguments = {"prompt": "Who are you?"} if capability == "sampling" else {}
        reply = text_of(await session.call(f"trigger-{capability}-request", **arguments))
        assert f"I am {name}" in reply, reply

    ann, bob = await asyncio.gather(open_as("ann"), open_as("bob"))
    # The first request comes from a process that is still shared, while the other session has a call open.
    busy, _ = await asyncio.gather(ann.call("trigger-long-running-operation", duration=1, steps=1), ask(bob, "bob"))
    assert "completed" in text_of(busy), busy
    await asyncio.gather(ask(ann, "ann"), ask(bob, "bob"))
    scratch.expect_sharing(EVERYTHING, [1, 1])


async def codex(scratch: Scratch) -> None:
    await configure_codex(
        scratch,
        f"""
        [mcp_servers.everything]
        command = {json.dumps(MCPOOL)}
        args = {json.dumps(["run", "--", *EVERYTHING])}
        env_vars = ["MCPOOL_HOME"]
        startup_timeout_sec = {CHECK_SECONDS}
        """,
    )
    app = await Codex.start(scratch)
    for thread in [await app.thread() for _ in range(3)]:
        assert await app.call(thread, "everything", "echo", message=thread) == f"Echo: {thread}"
    scratch.expect_sharing(EVERYTHING, [3])


def checks() -> dict[str, Check]:
    found: dict[str, Check] = {}
    for client in CLIENTS:
        found[f"{client}: three sessions share server-everything"] = partial(everything, client)
        found[f"{client}: server-filesystem holds each session to its roots"] = partial(filesystem, client)
        found[f"{client}: two sessions share mcp-server-time"] = partial(time, client)
        for capability in ("elicitation", "sampling"):
            found[f"{client}: {capability} reaches its caller"] = partial(asking, capability, client)
    found["codex: three threads share server-everything"] = codex
    for agent in AGENTS:
        found[f"{agent}: connects through the pool after install"] = partial(install_and_uninstall, agent)
    return found | conformance.checks() | eras.checks() | remote.checks()


async def passes(name: str, check: Check) -> bool:
    with tempfile.TemporaryDirectory(prefix="interop") as home:
        scratch = Scratch(Path(home).resolve())
        scratch.log.touch()
        try:
            async with asyncio.timeout(CHECK_SECONDS):
                await check(scratch)
                await scratch.stop()
        except Exception:  # noqa: BLE001 - any fault fails this check alone
            print(f"FAILED {name}\n{traceback.format_exc(-2)}{scratch.log.read_text(errors='replace')[-2000:]}")
            return False
        finally:
            await scratch.kill()
    print(f"ok     {name}")
    return True


def main(filters: list[str]) -> int:
    chosen = {name: check for name, check in checks().items() if all(word in name for word in filters)}
    if not chosen:
        sys.exit("No check has all of those words in its name. The checks are:\n" + "\n".join(checks()))
    results = [asyncio.run(passes(name, check)) for name, check in chosen.items()]
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
