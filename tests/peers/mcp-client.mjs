// The official MCP client, driven by lines of JSON-RPC. Its argument says which server to start.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ToolListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";

const tell = (message) => console.log(JSON.stringify(message));
const client = new Client({ name: "official-client", version: "1.2.3" });
const underWay = new Map();

client.setNotificationHandler(ToolListChangedNotificationSchema, tell);
await client.connect(new StdioClientTransport(JSON.parse(process.argv.at(-1))));

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (method === "notifications/cancelled") {
    underWay.get(params.requestId).abort();
    continue;
  }
  underWay.set(id, new AbortController());
  const options = { signal: underWay.get(id).signal, timeout: 120_000 };
  const sent = method === "tools/list" ? client.listTools({}, options) : client.callTool(params, undefined, options);
  sent.then(
    (result) => tell({ id, result }),
    ({ code, message }) => tell({ id, error: { code, message } }),
  );
}
await client.close();
