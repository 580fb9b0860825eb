// One session of the TypeScript client that tries `server/discover` and falls back to the handshake.
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { always, capabilities, elicitation, info, obey, roots, sampling, server } from "./plan.ts";

const client = new Client(info, { capabilities, versionNegotiation: { mode: "auto" } });
if (roots) client.setRequestHandler("roots/list", always(roots));
if (sampling) client.setRequestHandler("sampling/createMessage", always(sampling));
if (elicitation) client.setRequestHandler("elicitation/create", always(elicitation));
await client.connect(new StdioClientTransport(server));
await obey(client);
