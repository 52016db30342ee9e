// Numbers, times and values as a person reads them.

const UNITS = [["d", 86_400_000], ["h", 3_600_000], ["min", 60_000], ["s", 1000]];
// Controls, unassigned code points, every space but the plain one, and what is drawn as nothing.
const INVISIBLE = /(?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc\u{1d159}]/gu;
const BRIEF = new Intl.NumberFormat([], { notation: "compact", maximumSignificantDigits: 3 });
const MONEY = new Intl.NumberFormat([], { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const SMALL_MONEY = new Intl.NumberFormat([], { maximumSignificantDigits: 2 });
const MOMENT = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "medium" });

/** For each parsed object or array, the text of those numbers that JavaScript would change. */
const numberTexts = new WeakMap();

let clockAheadMs = 0;

/** Go by the gateway's clock, which the events' times are nearer to than this computer's. */
export function setClock(time) {
  clockAheadMs = time - Date.now();
}

export function now() {
  return Date.now() + clockAheadMs;
}

export function duration(ms) {
  const [unit, size] = UNITS.find(([, size]) => ms >= size) ?? ["ms", 1];
  const amount = Math.max(0, ms) / size;
  return `${amount.toFixed(amount < 10 && size > 1 ? 1 : 0)} ${unit}`;
}

export function ago(time) {
  const ms = now() - Date.parse(time);
  const [unit, size] = UNITS.find(([, size]) => ms >= size) ?? [];
  return ms < 5000 ? "just now" : `${Math.floor(ms / size)} ${unit} ago`;
}

export function moment(time) {
  return MOMENT.format(new Date(time));
}

export function timeOfDay(time) {
  return new Date(time).toLocaleTimeString();
}

export function count(number) {
  return number.toLocaleString();
}

/** Three digits are enough to compare by. */
export function brief(number) {
  return BRIEF.format(number);
}

export function percent(part, whole) {
  const share = whole ? (100 * part) / whole : 0;
  return share > 0 && share < 0.1 ? "<0.1%" : `${share.toFixed(1)}%`;
}

export function seconds(amount) {
  return amount === null ? "—" : duration(1000 * amount);
}

/** Prices name no currency. A small amount keeps two digits that count. */
export function money(amount) {
  if (amount === null) return "—";
  return (amount > 0 && amount < 0.1 ? SMALL_MONEY : MONEY).format(amount);
}

/** Text in which no character hides, or reorders the text around it. */
export function spelled(text) {
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(INVISIBLE, (character) => character.split("").map(escape).join(""));
}

/** JSON that is `spelled`, with each number as `parseJson` read it. */
export function exactJson(value, indent = 0) {
  function asRead(key, each) {
    const text = numberTexts.get(this)?.get(key);
    return text ? JSON.rawJSON(text) : each;
  }
  return spelled(JSON.stringify(value, asRead, indent));
}

/** Parse JSON, and remember a number such as 1.0, or an id of 20 digits, as it was written. */
export function parseJson(text) {
  return JSON.parse(text, function (key, value, raw) {
    if (typeof value !== "number") return value;
    if (!raw) throw new Error("This browser cannot read numbers exactly. Use a newer one.");
    if (raw.source !== String(value)) {
      numberTexts.set(this, (numberTexts.get(this) ?? new Map()).set(key, raw.source));
    }
    return value;
  });
}
