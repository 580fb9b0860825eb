// What both TypeScript clients have in common. `session.py` describes the arguments and the lines.
import { createInterface } from "node:readline";

interface Plan {
  command: string;
  args: string[];
  roots?: { roots: { uri: string }[] };
  sampling?: { model: string; role: "assistant"; content: { type: "text"; text: string } };
  elicitation?: { action: "accept"; content: Record<string, string> };
}

interface Client {
  listTools(): Promise<unknown>;
  callTool(call: { name: string }): Promise<unknown>;
  close(): Promise<void>;
}

const plan: Plan = JSON.parse(process.argv[2]);

export const { roots, sampling, elicitation } = plan;
export const info = { name: "interop", version: "1" };
export const server = { command: plan.command, args: plan.args, env: process.env as Record<string, string> };
export const capabilities = { roots: roots && {}, sampling: sampling && {}, elicitation: elicitation && {} };

export async function obey(client: Client): Promise<void> {
  for await (const line of createInterface({ input: process.stdin })) {
    const call = JSON.parse(line);
    console.log(JSON.stringify(await (call ? client.callTool(call) : client.listTools())));
  }
  await client.close();
}

export function always<T>(answer: T): () => T {
  return () => answer;
}
