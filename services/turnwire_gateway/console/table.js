// A table that is sorted by a press on a heading. The order is in the address.

import { here, hereWith, replace } from "./address.js";
import { button, h, show } from "./dom.js";
import { inPlace, isAimedAt } from "./steady.js";

export class Table {
  element = h(".card.flush.sorted", { tabIndex: 0 });
  #shown = [];
  #order = null;

  /**
   * A column has a `title`, and gives each row's `cell`. If it gives a `value` too, the table can be
   * sorted by that. The first names the row. The second sorts the table until someone picks another.
   */
  constructor(columns, keyOf) {
    Object.assign(this, { columns, keyOf });
  }

  show(rows) {
    const { columns, keyOf } = this;
    const { query } = here();
    const sortsBy = (each) => each.value && idOf(each) === query.get("sort");
    const column = columns.find(sortsBy) ?? columns[1];
    const sign = query.get("order") === "up" ? 1 : -1;
    const order = `${column.title} ${sign}`;
    const sorted = rows.toSorted((a, b) => compare(column.value(a), column.value(b), sign));
    const keys = new Set(this.#shown.map(keyOf));
    const hasSameRows = keys.size === rows.length && rows.every((row) => keys.has(keyOf(row)));
    const isHeld = order === this.#order && hasSameRows && isAimedAt(this.element);
    this.#shown = isHeld ? inPlace(this.#shown, sorted, keyOf) : sorted;
    this.#order = order;
    const cells = (row) => columns.map((each) => h("td", each.cell(row)));
    const head = h("tr", columns.map((each) => this.#heading(each, each === column && sign)));
    const body = this.#shown.map((row) => h("tr", { key: `row ${keyOf(row)}` }, cells(row)));
    show(this.element, h("table", h("thead", head), h("tbody", body)));
  }

  /** `sign` is false unless the table is sorted by this column. */
  #heading(column, sign) {
    if (!column.value) return h("th", column.title);
    const goesUp = sign ? sign < 0 : column === this.columns[0];
    const sort = () => replace(hereWith({ sort: idOf(column), order: goesUp ? "up" : null }));
    const ariaSort = sign ? (sign > 0 ? "ascending" : "descending") : null;
    return h("th", { ariaSort }, button(".quiet", column.title, sort));
  }
}

function idOf({ title }) {
  return title.toLowerCase();
}

/** Rows with no value come last, whichever way it goes. */
function compare(a, b, sign) {
  if (a === null || b === null) return (a === null) - (b === null);
  return sign * (typeof a === "string" ? a.localeCompare(b) : a - b);
}
