// Runs one scenario of the library's benchmark on Qwen Code's pool, and prints its figure.
// Arguments: the package's chunks folder, the scenario, milliseconds to time it, the server's command line.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

interface Connection {
  client: { client: { callTool(params: object): Promise<{ content: { text: string }[] }> } };
}

interface Pool {
  acquire(name: string, config: object, session: string, ...registries: object[]): Promise<Connection>;
  releaseSession(session: string): void;
  drainAll(): Promise<unknown>;
}

const IN_FLIGHT = 64;
const BATCH = 100;
const CROWD = 10_000;
// Long enough for the compiler to have optimized what is timed.
const WARM_UP_MS = 1000;

const [chunks, scenario, millis, command, ...args] = process.argv.slice(2);
const paths = readdirSync(chunks).map((name) => join(chunks, name));
const chunk = paths.find((path) => path.endsWith(".js") && readFileSync(path).includes("var McpTransportPool = class"));
if (!chunk) throw new Error(`no file in ${chunks} defines McpTransportPool`);
const { McpTransportPool } = await import(chunk);

// A lease of mcpool's gives its session the server's tools, so a session here must end up with them too.
// This is the least that does so: one list, where Qwen Code has three registries for each session.
class Registry {
  items: object[] = [];

  registerTool(item: object): void {
    this.items.push(item);
  }

  registerPrompt(item: object): void {
    this.items.push(item);
  }

  registerResource(item: object): void {
    this.items.push(item);
  }

  removeMcpToolsByServer(): void {
    this.items = [];
  }

  removePromptsByServer(): void {}

  removeResourcesByServer(): void {}
}
const ignore = (): void => {};
const workspaceContext = { getDirectories: () => [], onDirectoriesChanged: () => ignore };
const pool: Pool = new McpTransportPool({}, { workspaceContext, debugMode: false });
const config = { command, args };
let lastSession = 0;
const acquire = (): Promise<Connection> => {
  const registry = new Registry();
  return pool.acquire("echo", config, `s${++lastSession}`, registry, registry, registry);
};
const holder = await acquire();

async function calls(window: number): Promise<number> {
  const began = performance.now();
  let isOver = false;
  let count = 0;
  setTimeout(() => {
    isOver = true;
  }, window);
  const task = async (): Promise<void> => {
    while (!isOver) {
      const tag = String(count++);
      const result = await holder.client.client.callTool({ name: "echo", arguments: { tag, pad: "" } });
      if (result.content[0].text !== `${tag} 0`) throw new Error(`call ${tag} got ${JSON.stringify(result)}`);
    }
  };
  await Promise.all(Array.from({ length: IN_FLIGHT }, task));
  return count / ((performance.now() - began) / 1000);
}

async function warmAcquire(window: number): Promise<number> {
  const times: number[] = [];
  for (const end = performance.now() + window; performance.now() < end; ) {
    const began = performance.now();
    for (let turn = 0; turn < BATCH; turn++) {
      await acquire();
      pool.releaseSession(`s${lastSession}`);
    }
    times.push((performance.now() - began) / 1000 / BATCH);
  }
  return times.sort((a, b) => a - b)[times.length >> 1];
}

async function memory(): Promise<number> {
  const resident = (): number => {
    if (!globalThis.gc) throw new Error("run node with --expose-gc");
    globalThis.gc();
    return process.memoryUsage().rss;
  };
  const crowd: Connection[] = [];
  const before = resident();
  while (crowd.length < CROWD) crowd.push(await acquire());
  return ((resident() - before) * CROWD) / crowd.length;
}

async function warm(timed: (window: number) => Promise<number>): Promise<number> {
  await timed(WARM_UP_MS);
  return timed(Number(millis));
}

const scenarios: Record<string, () => Promise<number>> = {
  calls: () => warm(calls),
  acquire: () => warm(warmAcquire),
  memory,
};
console.log(await scenarios[scenario]());
await pool.drainAll();
process.exit(0);
