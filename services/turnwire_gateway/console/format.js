// Numbers, times and values as a person reads them.

const UNITS = [["d", 86_400_000], ["h", 3_600_000], ["min", 60_000], ["s", 1000]];
const INVISIBLE = /[\p{Cf}\u007f-\u009f\u2028\u2029]/gu;

export function duration(ms) {
  const [unit, size] = UNITS.find(([, size]) => ms >= size) ?? ["ms", 1];
  const amount = Math.max(0, ms) / size;
  return `${amount.toFixed(amount < 10 && size > 1 ? 1 : 0)} ${unit}`;
}

export function ago(time) {
  const ms = Date.now() - Date.parse(time);
  const [unit, size] = UNITS.find(([, size]) => ms >= size) ?? [];
  return ms < 5000 ? "just now" : `${Math.floor(ms / size)} ${unit} ago`;
}

export function moment(time) {
  return new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
}

export function count(number) {
  return number.toLocaleString();
}

/** JSON in which no character hides, or reorders the text around it. */
export function exactJson(value, indent = 0) {
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const spell = (character) => character.split("").map(escape).join("");
  return JSON.stringify(value, null, indent).replace(INVISIBLE, spell);
}

/** Parse JSON without rounding a long integer, which may be an id that someone must approve. */
export function parseJson(text) {
  const isRounded = (value) => Number.isInteger(value) && !Number.isSafeInteger(value);
  return JSON.parse(text, (_, value, raw) => (isRounded(value) ? JSON.rawJSON(raw.source) : value));
}
