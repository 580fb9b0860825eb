"""The client that the conformance suite tests: a plain stdio client in front of `mcpool run --url`.

It knows no HTTP and no OAuth. When an error tells it to run `mcpool login` it does, and stands in for the browser.
"""

import contextlib
import itertools
import json
import os
import shlex
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from subprocess import PIPE
from typing import Any

Json = dict[str, Any]

MCPOOL = os.environ["MCPOOL_BIN"]
VERSION = os.environ["MCP_CONFORMANCE_PROTOCOL_VERSION"]
CONTEXT: Json = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
IS_STATELESS = VERSION >= "2026-07-28"
IDENTITY: Json = {"name": "conformance", "version": "1"}
CAPABILITIES: Json = {"elicitation": {}, "sampling": {}}
CLIENT_DOCUMENT = "https://conformance-test.local/client-metadata.json"
MAX_LOGINS = 3
# This scenario's server only lists its tool.
CAN_CALL = os.environ["MCP_CONFORMANCE_SCENARIO"] != "json-schema-ref-no-deref"


class Failed(Exception):
    """A request got an error."""


class Client:
    def __init__(self, url: str, env: dict[str, str]) -> None:
        command = [MCPOOL, "run", "--url", url]
        for field in ("client_id", "client_secret"):
            if field in CONTEXT:
                command += [f"--oauth-{field.replace('_', '-')}", CONTEXT[field]]
        self.process = subprocess.Popen(command, env=env, stdin=PIPE, stdout=PIPE, text=True)
        self.env, self.ids, self.logins = env, itertools.count(1), 0

    def send(self, **message: object) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def exchange(self, method: str, params: Json) -> Json:
        assert self.process.stdout
        if IS_STATELESS:
            meta = {"protocolVersion": VERSION, "clientInfo": IDENTITY, "clientCapabilities": CAPABILITIES}
            params = {**params, "_meta": {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}}
        self.send(id=next(self.ids), method=method, params=params)
        for line in self.process.stdout:
            message: Json = json.loads(line)
            if "method" not in message:
                return message
            if "id" in message:
                self.send(id=message["id"], result=answer(message))
        raise Failed("mcpool exited")

    def request(self, method: str, **params: object) -> Json:
        while error := (reply := self.exchange(method, params)).get("error"):
            _, found, command = error["message"].partition("Run `mcpool login ")
            if not found or self.logins == MAX_LOGINS:
                raise Failed(error)
            self.log_in(shlex.split(command.partition("`")[0]))
        return dict(reply["result"])

    def log_in(self, name: list[str]) -> None:
        self.logins += 1
        command = [MCPOOL, "login", "--no-browser", "--client-metadata-url", CLIENT_DOCUMENT, *name]
        with subprocess.Popen(command, env=self.env, stdout=PIPE, text=True) as login:
            for line in login.stdout or []:
                if line.startswith("http://"):
                    with contextlib.suppress(urllib.error.HTTPError):
                        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(line.strip()).close()
        if login.returncode:
            raise Failed("the login failed")

    def call(self, name: str, arguments: Json) -> None:
        result = self.request("tools/call", name=name, arguments=arguments)
        while result.get("resultType") == "input_required":
            again = {key: result[key] for key in ["requestState"] if key in result}
            again["inputResponses"] = {key: answer(ask) for key, ask in result.get("inputRequests", {}).items()}
            result = self.request("tools/call", name=name, arguments=arguments, **again)

    def use_everything(self) -> None:
        if IS_STATELESS:
            greeting = self.request("server/discover")
        else:
            greeting = self.request(
                "initialize", protocolVersion=VERSION, capabilities=CAPABILITIES, clientInfo=IDENTITY
            )
            self.send(method="notifications/initialized")
        planned = {call["name"]: call["arguments"] for call in CONTEXT.get("toolCalls", [])}
        tools = self.request("tools/list").get("tools", [])
        for tool in tools if CAN_CALL else []:
            self.call(tool["name"], planned.get(tool["name"], sample(tool["inputSchema"])))
        if "resources" in greeting.get("capabilities", {}):
            for resource in self.request("resources/list")["resources"]:
                self.request("resources/read", uri=resource["uri"])
        if "prompts" in greeting.get("capabilities", {}):
            for prompt in self.request("prompts/list")["prompts"]:
                self.request("prompts/get", name=prompt["name"])


def sample(schema: Json) -> Json:
    """A value for each property: its default, or else one of its type."""
    values = {"string": "text", "number": 2, "integer": 2, "boolean": True}
    properties = schema.get("properties", {}).items()
    return {name: kind.get("default", values.get(kind.get("type"))) for name, kind in properties}


def answer(request: Json) -> Json:
    assert request["method"] == "elicitation/create", request
    return {"action": "accept", "content": sample(request["params"]["requestedSchema"])}


def main(url: str) -> None:
    with tempfile.TemporaryDirectory(prefix="conformance") as home:
        env = {"PATH": os.environ["PATH"], "HOME": home}
        client = Client(url, env)
        try:
            client.use_everything()
        finally:
            client.process.communicate()
            subprocess.run([MCPOOL, "stop"], env=env, check=True, capture_output=True)


if __name__ == "__main__":
    main(sys.argv[1])
