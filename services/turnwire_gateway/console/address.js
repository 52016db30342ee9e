// The page's address holds what is shown: `#/page/part/part?filter=value`.

/** `values` may hold lists. Those that are null or empty are left out. */
export function queryOf(values) {
  const pairs = values instanceof URLSearchParams ? [...values] : Object.entries(values);
  const single = pairs.flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  return new URLSearchParams(single.filter(([, value]) => value != null && value !== ""));
}

export function hashOf(parts, query = {}) {
  const search = String(queryOf(query));
  return `#/${parts.map(encodeURIComponent).join("/")}${search && `?${search}`}`;
}

/** With `{turn: requestId}`, the conversation opens at that turn. */
export function linkTo(client, conversationId, query = {}) {
  return hashOf(["conversations", client, conversationId], query);
}

/** `filters` are those of `GET /v1/turns`. */
export function linkToTurns(filters) {
  return hashOf(["turns"], filters);
}

export function here() {
  const [path, ...search] = location.hash.split("?");
  const [, page = "", ...parts] = path.split("/").map(decoded);
  return { page, parts, query: new URLSearchParams(search.join("?")) };
}

/** The present address, with some of its query changed. */
export function hereWith(changes) {
  const { page, parts, query } = here();
  for (const name of Object.keys(changes)) query.delete(name);
  return hashOf([page, ...parts], new URLSearchParams([...query, ...queryOf(changes)]));
}

export function go(hash) {
  location.hash = hash;
}

/** As `go`, but Back skips the address that is left. */
export function replace(hash) {
  location.replace(hash);
}

/** Someone who types an id does not escape its `%`. */
function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}
