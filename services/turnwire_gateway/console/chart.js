// A chart over time. Each step is a link, and its values are read out while it is pointed at.
//
// Only the marks are SVG, stretched to fit. The labels are text beside it, so they keep their size.

import { h, show, svg } from "./dom.js";
import { duration } from "./format.js";

const HEIGHT = 100;
const GAP = 0.2;
/** So that a rare failure can be seen. No part takes more than a twentieth of its bar for that. */
const LEAST_HEIGHT = 1.5;
const DAY_S = 86_400;

export class Chart {
  #view = null;
  #pointed = null;

  /** `format` words a value. Without `lines`, the series are stacked as bars. */
  constructor(title, format, { lines = false } = {}) {
    Object.assign(this, { title, format, lines });
    this.element = h("section.card.chart", { ariaLabel: title });
    this.element.onpointermove = ({ target }) => this.#point(target.closest("[data-step]"));
    this.element.onpointerleave = () => this.#point(null);
  }

  /**
   * `view` has the `steps`, their `step_s`, a `headline`, the `series`, and `hrefOf(step)`. A series
   * has a `name`, a `tone`, `value(step)`, and for the whole range a `total` and an `href`.
   * If there is nothing to draw, it says `blank`.
   */
  show(view) {
    this.#view = view;
    const { steps, step_s, headline, series, blank } = view;
    const columns = steps.map((step) => series.map(({ value }) => value(step)));
    const reach = (values) => (this.lines ? Math.max(...values) : sum(values));
    const most = Math.max(0, ...columns.map(reach));
    const top = roundUp(most);
    const heights = columns.map((values) => heightsOf(values, top));
    const frame = { viewBox: `0 0 ${steps.length} ${HEIGHT}`, preserveAspectRatio: "none" };
    const marks = (this.lines ? linesOf : barsOf)(heights, series);
    const scale = [top, top / 2].map((value) => h("span", most > 0 && this.format(value)));
    const times = [0, Math.floor(steps.length / 2)].map((n) => timeOf(steps[n].start, step_s));
    const pointed = steps[this.#pointed];
    const each = duration(1000 * step_s).replace(".0", "");
    const when = pointed ? `${each} from ${timeOf(pointed.start, step_s)}` : `steps of ${each}`;
    show(this.element, [
      h(".line", h("h2", this.title), h("span.muted", when)),
      h("p.headline", headline),
      h(".plot", [
        h(".scale.muted", scale),
        svg("svg", { ...frame, "aria-hidden": true }, marks, steps.map((_, n) => this.#slot(n))),
        h("p.blank.muted", !most && blank),
        h(".times.muted", [...times, "now"].map((text) => h("span", text))),
      ]),
      h(".legend", series.map((one) => this.#entry(one, pointed))),
    ]);
  }

  #slot(n) {
    const href = this.#view.hrefOf(this.#view.steps[n]);
    const area = svg("rect", { x: n, width: 1, height: HEIGHT });
    return svg("a.slot", { href, tabindex: -1, "data-step": n }, area);
  }

  /** The total keeps its room while a step is read out, so that nothing moves. */
  #entry({ name, tone, value, total, href }, pointed) {
    const now = pointed && value(pointed);
    const reading = pointed && h("strong.reading", now === null ? "—" : this.format(now));
    const figure = h("span.figure", h("strong", total), reading);
    return h("a", { href, key: name }, h(`i.${tone}`), `${name} `, figure);
  }

  #point(slot) {
    const pointed = slot && Number(slot.dataset.step);
    if (pointed === this.#pointed) return;
    this.#pointed = pointed;
    this.show(this.#view);
  }
}

function heightsOf(values, top) {
  const whole = Math.max(LEAST_HEIGHT, (HEIGHT * sum(values)) / top);
  const least = Math.min(LEAST_HEIGHT, whole / 20);
  return values.map((value) => value && Math.max(least, (whole * value) / sum(values)));
}

function sum(values) {
  return values.reduce((a, b) => a + b, 0);
}

function barsOf(heights, series) {
  const floors = heights.map(() => HEIGHT);
  return series.map(({ tone }, layer) => {
    const bars = heights.map((column, n) => {
      if (!column[layer]) return "";
      floors[n] -= column[layer];
      return `M${n + GAP / 2} ${floors[n]}h${1 - GAP}v${column[layer]}h${GAP - 1}z`;
    });
    return svg(`path.bars.${tone}`, { d: bars.join("") });
  });
}

/** A line breaks where a step has no value, and a lone value is a dot. */
function linesOf(heights, series) {
  return series.map(({ tone }, layer) => {
    const points = heights.map((column, n) => {
      if (column[layer] === null) return "";
      const place = `${n + 0.5} ${HEIGHT - column[layer]}`;
      return heights[n - 1]?.[layer] ? `L${place}` : `M${place}h0.1`;
    });
    return svg(`path.curve.${tone}`, { d: points.join("") });
  });
}

/** To a number whose half is as easy to read. */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value || 1));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((times) => times * unit >= value);
}

function timeOf(start, step_s) {
  const weekday = step_s * 48 >= DAY_S ? "short" : undefined;
  const second = step_s < 60 ? "2-digit" : undefined;
  return new Date(start).toLocaleString([], { weekday, hour: "numeric", minute: "2-digit", second });
}
