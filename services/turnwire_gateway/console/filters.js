// Inputs that narrow a page. Each is bound to one value of the address's query.

import { here, hereWith, replace } from "./address.js";
import { h } from "./dom.js";

const MINUTE_MS = 60_000;

export class Filters {
  #inputs = [];

  text(name, placeholder) {
    const options = { type: "search", placeholder, ariaLabel: placeholder };
    return this.#bind(h("input", { ...options, autocapitalize: "off", spellcheck: false }), name);
  }

  /** `choices` are values, or pairs of a value and its label. The first is the default. */
  oneOf(name, ariaLabel, choices) {
    const pairs = choices.map((each) => (Array.isArray(each) ? each : [each, each]));
    const options = pairs.map(([value, label]) => h("option", { value }, label));
    return this.#bind(h("select", { ariaLabel }, options), name);
  }

  anyOf(name, values) {
    return this.oneOf(name, `Any ${name}`, [["", `Any ${name}`], ...values]);
  }

  /** It is hidden from someone who has only one. */
  client(me) {
    const clients = Object.keys(me.agents);
    return Object.assign(this.anyOf("client", clients), { hidden: clients.length === 1 });
  }

  /** It shows this computer's time of day, and the address has the same moment in UTC. */
  time(name, label) {
    const input = this.#bind(h("input", { type: "datetime-local", step: 1 }), name);
    return h("label", h("span.muted", label), input);
  }

  get names() {
    return this.#inputs.map((input) => input.name);
  }

  /** Show what the address says, but leave an input alone while someone types in it. */
  update() {
    const { query } = here();
    for (const input of this.#inputs) {
      const value = query.get(input.name) ?? "";
      if (input.localName === "select") offer(input, [value]);
      else if (input === document.activeElement) continue;
      input.value = input.type === "datetime-local" ? localTime(value) : value;
    }
  }

  #bind(input, name) {
    const oninput = () => {
      const { type, value } = input;
      const chosen = type === "datetime-local" && value ? new Date(value).toJSON() : value;
      replace(hereWith({ [name]: chosen, cursor: null }));
    };
    this.#inputs.push(input);
    return Object.assign(input, { name, oninput });
  }
}

/** Options are only ever added, so a menu that is open stays as it is. */
export function offer(select, values) {
  for (const value of values) {
    const isNew = ![...select.options].some((option) => option.value === value);
    if (isNew) select.append(h("option", { value }, value));
  }
}

export function agentsOf(me) {
  return [...new Set(Object.values(me.agents).flat())];
}

function localTime(text) {
  const time = new Date(text);
  return new Date(time - time.getTimezoneOffset() * MINUTE_MS).toJSON()?.slice(0, 19) ?? "";
}
