"""One session of the Python client. `session.py` describes the arguments and the lines."""

import asyncio
import json
import os
import sys
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from mcp import Client, StdioServerParameters, types
from pydantic import BaseModel

Answer = TypeVar("Answer", bound=BaseModel)


def always(model: type[Answer], planned: object) -> Callable[..., Coroutine[Any, Any, Answer]] | None:
    async def answer(*_: object, **__: object) -> Answer:
        return model.model_validate(planned)

    return answer if planned else None


async def main(plan: dict[str, Any]) -> None:
    async with Client(
        StdioServerParameters(command=plan["command"], args=plan["args"], env=dict(os.environ)),
        list_roots_callback=always(types.ListRootsResult, plan.get("roots")),
        sampling_callback=always(types.CreateMessageResult, plan.get("sampling")),
        elicitation_callback=always(types.ElicitResult, plan.get("elicitation")),
    ) as client:
        while line := await asyncio.to_thread(sys.stdin.readline):
            call = json.loads(line)
            result = await (client.call_tool(call["name"], call["arguments"]) if call else client.list_tools())
            print(result.model_dump_json(by_alias=True, exclude_none=True), flush=True)


asyncio.run(main(json.loads(sys.argv[1])))
