// One session of the TypeScript SDK, which knows only the handshake.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import {
  CreateMessageRequestSchema,
  ElicitRequestSchema,
  ListRootsRequestSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { always, capabilities, elicitation, info, obey, roots, sampling, server } from "./plan.ts";

const client = new Client(info, { capabilities });
if (roots) client.setRequestHandler(ListRootsRequestSchema, always(roots));
if (sampling) client.setRequestHandler(CreateMessageRequestSchema, always(sampling));
if (elicitation) client.setRequestHandler(ElicitRequestSchema, always(elicitation));
await client.connect(new StdioClientTransport(server));
await obey(client);
