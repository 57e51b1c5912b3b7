// An editor built on the ACP SDK, driven by lines of JSON-RPC. Its argument says which agent to start.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { Readable, Writable } from "node:stream";
import { client, ndJsonStream } from "@agentclientprotocol/sdk";

const tell = (message) => console.log(JSON.stringify(message));
const { command, args, cwd, env } = JSON.parse(process.argv.at(-1));
const child = spawn(command, args, { cwd, env, stdio: ["pipe", "pipe", "inherit"] });
const questions = [];

const { agent } = client()
  .onNotification("session/update", ({ params }) => tell({ method: "session/update", params }))
  .onRequest("session/request_permission", ({ params }) => {
    tell({ id: questions.length, method: "session/request_permission", params });
    return new Promise((answer) => questions.push(answer));
  })
  .onRequest("*", () => tell({ method: "any-other-request" }))
  .connect(ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)));

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params, result } = JSON.parse(line);
  if (method === undefined) {
    questions[id](result);
  } else if (id === undefined) {
    await agent.notify(method, params);
  } else {
    // The SDK hands over an update a moment after a response that followed it.
    const later = (message) => setImmediate(tell, message);
    agent.request(method, params).then(
      (result) => later({ id, result }),
      ({ code, message }) => later({ id, error: { code, message } }),
    );
  }
}
child.stdin.end();
child.on("exit", (code) => process.exit(code));
