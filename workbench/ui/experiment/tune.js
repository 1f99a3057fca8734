// The `tune` key: what a search looks for, and the range of each setting in which it looks.
import { fieldRow } from "../settings/fields.js";
import { assign, field, grouped, h, numberIn, offerCriteria, options, redraw } from "./parts.js";

const WIDEST_WHOLE_RANGE = 5;

/** The schema's own range if that is narrow, and otherwise the part of it around the default.
 * @param {{kind: string, default: any, bounds: Record<string, number>}} setting */
export function startingRange({ kind, default: usual, bounds }) {
  const nudge = kind === "integer" ? 1 : 0.01;
  const least = bounds.minimum ?? (bounds.exclusiveMinimum ?? -Infinity) + nudge;
  const most = bounds.maximum ?? (bounds.exclusiveMaximum ?? Infinity) - nudge;
  if (most - least <= WIDEST_WHOLE_RANGE) return { low: least, high: most };
  const [centre, round] = [usual > 0 ? usual : 1, kind === "integer" ? Math.ceil : Number];
  const low = Math.max(least, usual > 0 ? round(centre / 2) : 0);
  return { low, high: Math.min(most, Math.max(2 * centre, low + (kind === "integer" ? 3 : 1))) };
}

/** @param {{name: string, range: Record<string, any>}} axis @param {() => void} changed */
export function rangeEditor({ name, range }, changed) {
  /** @param {string} key @param {string} word */
  function end(key, word) {
    const box = h("input", { type: "text", value: range[key], "aria-label": `${word} of ${name}` });
    box.oninput = () => {
      assign(range, key, numberIn(box.value));
      changed();
    };
    return box;
  }
  const log = h("input", { type: "checkbox", checked: Boolean(range.log), "aria-label": `Log scale for ${name}` });
  log.onchange = () => {
    assign(range, "log", log.checked || undefined);
    changed();
  };
  return h(
    "div.range",
    {},
    "from",
    end("low", "Least value"),
    "to",
    end("high", "Greatest value"),
    h("label", {}, log, "log scale"),
  );
}

/** @param {any} offered @param {Record<string, any>} tune @param {() => void} changed */
export function goalEditor({ fields, metrics, better }, tune, changed) {
  const root = h("div.fields.goal");

  /** @param {() => unknown} change */
  function edit(change) {
    change();
    changed();
    draw();
  }

  /** @param {"maximize" | "minimize"} direction @param {string} metric */
  function aim(direction, metric) {
    delete tune.maximize;
    delete tune.minimize;
    tune[direction] = metric || null;
  }

  /** @param {Record<string, any>} holder @param {string} name */
  const row = (holder, name) =>
    fieldRow(name, fields[name], holder[name], fields[name].default, (/** @type {unknown} */ value) => {
      assign(holder, name, value);
      changed();
    });

  function draw() {
    const direction = "minimize" in tune ? "minimize" : "maximize";
    const way = h("select", {}, options(Object.entries({ maximize: "Highest", minimize: "Lowest" }), direction));
    const goal = h("select", {}, options([["", "Choose a metric…"]]), grouped(metrics, tune[direction]));
    const bound = h("select", {}, options([["", "None"]]), grouped(metrics, tune.bound?.metric));
    for (const menu of [goal, bound]) offerCriteria(menu);
    way.onchange = () => edit(() => aim(way.value, goal.value));
    goal.onchange = () =>
      edit(() =>
        aim(
          better[goal.value] === "lower" ? "minimize" : better[goal.value] === "neither" ? direction : "maximize",
          goal.value,
        ),
      );
    bound.onchange = () =>
      edit(() => assign(tune, "bound", bound.value ? { ...tune.bound, metric: bound.value } : undefined));
    redraw(
      root,
      field(direction, "Tune for", fields[direction].help, goal),
      field(direction, "Best is", "Which end of the metric wins.", way),
      ["budget", "holdout", "at_once"].map((name) => row(tune, name)),
      field("bound", "Keep within limits", fields.metric.help, bound),
      tune.bound && ["at_least", "at_most"].map((name) => row(tune.bound, name)),
    );
  }

  draw();
  return root;
}
