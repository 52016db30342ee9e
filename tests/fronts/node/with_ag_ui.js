// Makes one run of `@ag-ui/client` for each line of its input, and prints what came of it.
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";

const agents = new Map();
const warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));

for await (const line of createInterface({ input: process.stdin })) {
  const { url, token, threadId, add, parameters, dropAfter } = JSON.parse(line);
  const headers = { authorization: `Bearer ${token}` };
  if (!agents.has(threadId)) agents.set(threadId, new HttpAgent({ url, headers, threadId }));
  const agent = agents.get(threadId);
  agent.url = url;
  agent.addMessages(add);

  const events = [];
  let thrown = null;
  const onEvent = ({ event }) => {
    events.push(event);
    if (event.type === dropAfter) setImmediate(() => agent.abortRun());
  };
  await agent.runAgent(parameters, { onEvent }).catch((error) => (thrown = String(error)));
  const outcome = { events, thrown, messages: agent.messages, warnings: warnings.splice(0) };
  console.log(JSON.stringify(outcome));
}
