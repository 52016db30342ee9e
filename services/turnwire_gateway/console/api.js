// Calls the gateway. The token stays in this tab's session storage, and is never in a URL.

import { queryOf } from "./address.js";
import { parseJson } from "./format.js";

const PATIENCE_MS = 20_000;
/** Browsers and proxies rewrite a path that has anything else, such as `..` or `%2F`. */
const SAFE_IN_A_PATH = /^[\w-][\w.-]*$/;

export const session = {
  get token() {
    return sessionStorage.getItem("token");
  },
  signIn: (token) => sessionStorage.setItem("token", token),
  signOut: () => sessionStorage.clear(),
};

export class ApiError extends Error {
  /** `status` is null if there was no answer. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether the request surely had no effect. */
  get isRefusal() {
    return this.status !== null && this.status < 500;
  }
}

export async function get(path, query = {}) {
  return parseJson(await call(path, query, {}, (response) => response.text()));
}

/** An address can hold anything, so what is wrong with its query is for the page to say. */
export function getOrRefusal(path, query) {
  return get(path, query).catch((error) => {
    if (![400, 404].includes(error.status)) throw error;
    return { refusal: error.message };
  });
}

export function getFile(path, query = {}) {
  return call(path, query, {}, (response) => response.blob());
}

/** `body` is an object, or the text of one. */
export async function post(path, query, body) {
  const options = { method: "POST", body: typeof body === "string" ? body : JSON.stringify(body) };
  return parseJson(await call(path, query, options, (response) => response.text()));
}

/** Hand the text of each server-sent event to `onData`. EventSource cannot send a token. */
export function stream(path, query, signal, onData) {
  return call(path, query, { signal }, async ({ body }) => {
    const reader = body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const lines = (unfinished + chunk.value).split("\n");
      unfinished = lines.pop();
      for (const line of lines) if (line.startsWith("data: ")) onData(line.slice(6));
    }
  });
}

export function newId() {
  const [random] = crypto.getRandomValues(new BigUint64Array(1));
  return random.toString(36);
}

export function pathOf(conversationId, route) {
  if (SAFE_IN_A_PATH.test(conversationId)) return `conversations/${conversationId}/${route}`;
  return `conversations/-/${route}?${queryOf({ id: conversationId })}`;
}

export function pause(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

async function call(path, query, options, read) {
  const url = `v1/${path}${path.includes("?") ? "&" : "?"}${queryOf(query)}`;
  const headers = { authorization: `Bearer ${session.token}` };
  // A browser's cache makes a request wait for another tab's to the same address.
  const usual = { headers, cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) };
  let response;
  try {
    response = await fetch(url, { ...usual, ...options });
    if (response.ok) return await read(response);
  } catch ({ name }) {
    const fault = name === "TimeoutError" ? "did not answer in time" : "cannot be reached";
    throw new ApiError(null, `The gateway ${fault}.`);
  }
  const body = await response.json().catch(() => null);
  const unexplained = `The gateway, or a proxy before it, answered with status ${response.status}.`;
  throw new ApiError(response.status, body?.error?.message ?? unexplained);
}
