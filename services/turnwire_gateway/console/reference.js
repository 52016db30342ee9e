// Shows the gateway's OpenAPI document in Swagger UI. A token that is typed in is never stored.

import { fill } from "./dom.js";
import { markdown } from "./markdown.js";

/** Where a docstring's line ends in mid-paragraph. */
const WRAPPED = /(?<=\S)\n(?=[^\s-])/g;

function adjustments({ React }) {
  // Swagger UI's own component parses a string as markup, which the security policy forbids.
  const Markdown = ({ source }) => {
    const text = typeof source === "string" ? source.replace(WRAPPED, " ") : "";
    const ref = (element) => void (element && fill(element, markdown(text)));
    return React.createElement("div", { className: "renderedMarkdown", ref });
  };
  // It shows an answer only once that has ended, which a conversation's events never do.
  const allowTryItOutFor = () => (_state, path) => !path.endsWith("/events");
  return {
    components: { Markdown, ServersContainer: () => null },
    statePlugins: { spec: { wrapSelectors: { allowTryItOutFor } } },
  };
}

const dark = matchMedia("(prefers-color-scheme: dark)");
dark.onchange = () => document.documentElement.classList.toggle("dark-mode", dark.matches);
dark.onchange();

SwaggerUIBundle({
  url: new URL("openapi.json", location).href,
  dom_id: "#reference",
  plugins: [adjustments],
  deepLinking: true,
  tryItOutEnabled: true,
  defaultModelsExpandDepth: 0,
  validatorUrl: null,
});
