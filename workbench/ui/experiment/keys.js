// The mode, the primary metrics, and the experiment's remaining keys.
import { fill } from "../kit/dom.js";
import { defineEditor } from "../settings/element.js";
import { fieldRow } from "../settings/fields.js";
import { assign, field, grouped, h, offerCriteria, redraw } from "./parts.js";

/** @type {Record<string, string>} */
const MODES = {
  latency: "Latency: time each trial",
  throughput: "Throughput: quality alone, fast",
  likelihood: "Likelihood: score the prompts' own text",
};
const IN_SIGHT = ["mode", "primary", "run_code"];
const FOR_BATCHES = ["batch", "latency_sample", "share"];

document.addEventListener("click", ({ target }) => {
  const mode = target instanceof Element && target.closest("[data-sets-mode]")?.getAttribute("data-sets-mode");
  const menu = document.querySelector('#experiment-keys [data-name="mode"] select');
  if (!mode || !(menu instanceof HTMLSelectElement)) return;
  menu.focus();
  menu.value = mode;
  menu.dispatchEvent(new Event("change"));
});

defineEditor("keys", (_, keys, changed, { fields, metrics }) => {
  const [main, folded, summary] = [h("div.fields.main"), h("div.fields"), h("summary")];
  /** @type {Record<string, string>} */
  const labels = Object.assign({}, ...Object.values(metrics));
  const others = Object.keys(fields).filter((name) => ![...IN_SIGHT, ...FOR_BATCHES].includes(name));

  /** @param {string} name @param {unknown} value */
  function set(name, value) {
    assign(keys, name, value);
    changed();
    if (name === "mode" || name === "primary") draw();
    else mark();
  }

  /** @param {string} name */
  function row(name) {
    const describe = name === "mode" ? (/** @type {string} */ mode) => MODES[mode] ?? mode : undefined;
    const own = { ...fields[name], describe };
    const made = fieldRow(name, own, keys[name], own.default, (/** @type {unknown} */ value) => set(name, value));
    made.dataset.cause = name;
    return made;
  }

  function primary() {
    /** @type {string[]} */
    const chosen = keys.primary ?? [];
    const choose = (/** @type {string[]} */ names) => set("primary", names.length ? [...new Set(names)] : undefined);
    const menu = h(
      "select",
      { "data-commands": true, onchange: () => choose([...chosen, menu.value]) },
      h("option", { value: "" }, chosen.length ? "Add another…" : "Automatic"),
      grouped(metrics),
    );
    offerCriteria(menu);
    const chips = chosen.map((name) => {
      const label = labels[name] ?? name;
      const onclick = () => choose(chosen.filter((each) => each !== name));
      const remove = h("button.icon", { type: "button", "aria-label": `Remove the metric ${label}`, onclick }, "×");
      return h("span.chip", { title: name }, label, remove);
    });
    const made = field("primary", fields.primary.label, fields.primary.help, menu);
    made.dataset.cause = "primary";
    return [made, chips.length > 0 && h("div.chosen", {}, chips)];
  }

  function mark() {
    const given = others.filter((name) => name in keys).map((name) => fields[name].label);
    fill(summary, "Arrivals, judge and more", h("span.changes", {}, given.join(", ")));
    for (const each of folded.children) each.classList.toggle("changed", each.dataset.name in keys);
  }

  function draw() {
    // One that is set stays in sight in any mode, so that its refusal can be put right.
    const applies = (/** @type {string} */ name) =>
      keys.mode === "throughput" || (keys.mode === "likelihood" && name === "latency_sample");
    const batching = FOR_BATCHES.filter((name) => applies(name) || name in keys);
    redraw(main, row("mode"), batching.map(row), row("run_code"), primary());
    mark();
  }

  fill(folded, others.map(row));
  draw();
  return [h("section.card.keys", { "aria-label": "Mode and metrics" }, main, h("details", {}, summary, folded))];
});
