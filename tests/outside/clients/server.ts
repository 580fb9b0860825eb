// The TypeScript SDK's server on loopback: `server.ts PORT CERTIFICATE KEY`. It prints its port when it listens.
// Streamable HTTP is at /mcp, SSE at /sse, and WebSocket, for which the SDK has no server, at /ws.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import { WebSocketServer } from "ws";

const [port, certificate, key] = process.argv.slice(2);
const sockets = new Set<Socket>();
const streamable = new Map<string, StreamableHTTPServerTransport>();
const legacy = new Map<string, SSEServerTransport>();
const never = new Promise<never>(() => {});

function serve(transport: Transport): Promise<void> {
  const server = new McpServer({ name: "remote", version: "1" });
  server.registerTool("pid", {}, () => ({ content: [{ type: "text", text: String(process.pid) }] }));
  server.registerTool("hang", {}, () => {
    console.log("hanging");
    return never;
  });
  server.registerTool("drop", {}, () => {
    console.log("dropping");
    for (const socket of sockets) socket.destroy();
    return never;
  });
  return server.connect(transport);
}

const https = createServer({ cert: readFileSync(certificate), key: readFileSync(key) }, async (request, response) => {
  const url = new URL(request.url ?? "", "https://localhost");
  const id = request.headers["mcp-session-id"];
  const session = streamable.get(String(id));
  const stream = legacy.get(url.searchParams.get("sessionId") ?? "");
  if (url.pathname === "/sse" && request.method === "GET") {
    const transport = new SSEServerTransport("/messages", response);
    legacy.set(transport.sessionId, transport);
    await serve(transport);
  } else if (stream) {
    await stream.handlePostMessage(request, response);
  } else if (session) {
    await session.handleRequest(request, response);
  } else if (url.pathname === "/mcp" && !id) {
    const transport: StreamableHTTPServerTransport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => void streamable.set(id, transport),
    });
    await serve(transport);
    await transport.handleRequest(request, response);
  } else {
    response.writeHead(404).end();
  }
});

new WebSocketServer({ server: https, path: "/ws" }).on("connection", (socket) => {
  const transport: Transport = {
    start: async () => {},
    send: async (message) => socket.send(JSON.stringify(message)),
    close: async () => socket.close(),
  };
  socket.on("message", (data) => transport.onmessage?.(JSON.parse(String(data))));
  socket.on("error", () => socket.terminate());
  void serve(transport);
});

https.on("connection", (socket: Socket) => sockets.add(socket));
https.listen(Number(port), "127.0.0.1", () => console.log((https.address() as AddressInfo).port));
process.stdin.on("end", () => process.exit()).resume();
