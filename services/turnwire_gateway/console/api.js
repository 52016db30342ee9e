// Calls the gateway. The token stays in this tab's session storage, and is never in a URL.

import { parseJson } from "./format.js";

const RETRY_MS = 1000;

export const session = {
  get token() {
    return sessionStorage.getItem("token");
  },
  signIn: (token) => sessionStorage.setItem("token", token),
  signOut: () => sessionStorage.removeItem("token"),
};

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export async function get(path, query = {}) {
  return parseJson(await (await call(path, query)).text());
}

/** `body` is an object, or the text of one. */
export async function post(path, query, body) {
  const options = { method: "POST", body: typeof body === "string" ? body : JSON.stringify(body) };
  return parseJson(await (await call(path, query, options)).text());
}

export function newId() {
  const [random] = crypto.getRandomValues(new BigUint64Array(1));
  return random.toString(36);
}

export function pathOf(conversationId, route) {
  return `conversations/${encodeURIComponent(conversationId)}/${route}`;
}

/** Hand a conversation's events and tokens to `onItem`, reconnecting until `signal` aborts. */
export async function follow({ client, id, after, signal, onOpen, onItem }) {
  while (!signal.aborted) {
    try {
      // EventSource cannot send a token.
      const query = { client, after, tokens: true, wait: true };
      const response = await call(pathOf(id, "events"), query, { signal });
      onOpen();
      for await (const item of itemsOf(response)) {
        after = item.seq ?? after;
        if (item.type) onItem(item);
      }
    } catch (error) {
      if (!signal.aborted) console.warn("The event stream broke.", error);
    }
    await pause(RETRY_MS);
  }
}

export function pause(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

async function call(path, query, options = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const headers = { authorization: `Bearer ${session.token}` };
  const response = await fetch(`v1/${path}?${new URLSearchParams(given)}`, { headers, ...options });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new ApiError(response.status, body?.error?.message ?? `HTTP ${response.status}`);
}

async function* itemsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) yield parseJson(line.slice(6));
  }
}
