// Draws the OpenAPI document as a page.

import { fill, h, table } from "./dom.js";

/** Text in which what is between backticks is code. */
function prose(text = "") {
  return text.split("`").map((part, place) => (place % 2 ? h("code", part) : part));
}

function either(choices) {
  return choices.flatMap((each, place) => (place ? [" | ", each] : [each])).flat();
}

function typeOf(schema) {
  if (schema.$ref) {
    const name = schema.$ref.split("/").at(-1);
    return [h("a", { href: `#${name}` }, name)];
  }
  const choices = schema.anyOf ?? schema.oneOf;
  if (choices) return either(choices.filter((each) => each.type !== "null").map(typeOf));
  const values = "const" in schema ? [schema.const] : schema.enum;
  if (values) return either(values.map((value) => JSON.stringify(value)));
  if (schema.items) return ["list of ", ...typeOf(schema.items)];
  return [schema.format ?? schema.type ?? "any"];
}

function field(name, schema, isRequired, description) {
  const fallback = schema.default == null ? "" : ` = ${JSON.stringify(schema.default)}`;
  return [
    h("code", name, isRequired ? "" : "?"),
    h("code", ...typeOf(schema), "const" in schema ? "" : fallback),
    prose(description),
  ];
}

function operation(path, method, { description, parameters = [], requestBody, responses }) {
  const bodyOf = ({ content }) => {
    const [[mediaType, { schema }]] = Object.entries(content);
    return h("code", schema ? typeOf(schema) : mediaType);
  };
  const rows = [
    ...parameters
      .filter((each) => each.in !== "path")
      .map((each) => field(each.name, each.schema, each.required, each.description)),
    ...(requestBody ? [["Body", bodyOf(requestBody), ""]] : []),
    ...Object.entries(responses)
      .map(([status, each]) => [`→ ${status}`, bodyOf(each), each.description]),
  ];
  const title = h("h3", h("span.badge.busy", method.toUpperCase()), " ", h("code", path));
  return h("section.card.entry", title, h("p", prose(description)), table([], rows));
}

function definition([name, schema]) {
  const rows = Object.entries(schema.properties ?? {}).map(([key, each]) =>
    field(key, each, schema.required?.includes(key), each.description),
  );
  const body = rows.length ? table([], rows) : h("code", typeOf(schema));
  const description = h("p", prose(schema.description));
  return h("section.card.entry", { id: name }, h("h3", name), description, body);
}

const { paths, components } = await (await fetch("openapi.json")).json();
const operations = Object.entries(paths).flatMap(([path, methods]) =>
  Object.entries(methods).map(([method, each]) => operation(path, method, each)),
);
fill(
  document.getElementById("reference"),
  h("h1", "HTTP API"),
  h("p.muted", prose("Every route takes `Authorization: Bearer TOKEN`. `?` means optional.")),
  h(".stack", operations),
  h("h1", "Schemas"),
  h(".stack", Object.entries(components.schemas).map(definition)),
);
