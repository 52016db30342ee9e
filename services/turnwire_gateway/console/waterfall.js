// Where a turn's time went, on one time axis.

import { h } from "./dom.js";
import { duration, now, spelled } from "./format.js";

export function waterfall(timeline, delays) {
  const rows = timeline.rows(now(), delays);
  if (!rows.length) return null;
  const [whole] = rows;
  const end = whole.end ?? Math.max(now(), ...rows.map((each) => each.end ?? each.start));
  return rows.map((each) => row(each, whole.start, end));
}

function row(span, start, end) {
  const share = (ms) => `${(100 * Math.max(0, ms)) / Math.max(1, end - start)}%`;
  const length = (span.end ?? end) - span.start;
  const bar = h(`.bar.${span.kind}`);
  bar.classList.toggle("open", span.end === undefined);
  Object.assign(bar.style, { left: share(span.start - start), width: share(length) });
  const label = h("span.label", { title: span.detail ?? "" }, spelled(span.label));
  label.style.setProperty("--depth", span.depth);
  return h(".span", label, h(".track", bar), h("span.time", duration(length)));
}
