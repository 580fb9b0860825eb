"""A server of both eras on the Python SDK. Its argument is a number of seconds to wait before it reads."""

import os
import sys
import time

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import ElicitRequest, ElicitRequestFormParams, ElicitResult, InputRequiredResult

server = MCPServer("dual")


@server.tool()
def whoami(ctx: Context) -> str:
    return f"{ctx.protocol_version} {os.getpid()}"


@server.tool()
def greet(ctx: Context) -> str | InputRequiredResult:
    answer = (ctx.input_responses or {}).get("who")
    if isinstance(answer, ElicitResult) and answer.content:
        return f"Hello, {answer.content['name']}"
    schema = {"type": "object", "properties": {"name": {"type": "string"}}}
    question = ElicitRequestFormParams(message="Who are you?", requested_schema=schema)
    return InputRequiredResult(input_requests={"who": ElicitRequest(params=question)})


time.sleep(float(sys.argv[1]))
server.run()
