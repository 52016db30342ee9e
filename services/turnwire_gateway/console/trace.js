// A trace id, as a link if the operator has named a tracing back end.

import { h } from "./dom.js";

export function traceLink({ trace_url }, traceId) {
  if (!trace_url) return h("code", traceId);
  const href = trace_url.replaceAll("{trace_id}", encodeURIComponent(traceId));
  return h("a", { href, target: "_blank", rel: "noopener noreferrer" }, h("code", traceId));
}
