// The chain editor: filters in any order, then one selector.
import { copyOf, fill, h, iconButton } from "../kit/dom.js";
import { fieldRow } from "./fields.js";

export function chainEditor(catalog, given, set) {
  const root = h("div.chain");
  const unfolded = new Set();
  const isSelector = (stage) => catalog.stages[stage?.type]?.selector;
  let stages = load(given);

  function load(chain) {
    const listed = typeof chain === "string" ? (catalog.chains[chain] ?? [{ type: chain }]) : chain;
    const loaded = copyOf([listed].flat()).map((stage) => (stage?.type ? stage : { type: String(stage) }));
    return isSelector(loaded.at(-1)) ? loaded : [...loaded, { type: "sample" }];
  }

  function edit(change, focus) {
    change();
    set(copyOf(stages));
    draw();
    root.querySelector(focus)?.focus();
  }

  function parameter(stage, name, field) {
    const canBeEmptied = field.kind === "array" || field.kind === "object";
    const value = name in stage ? stage[name] : field.default;
    return fieldRow(name, { ...field, canBeEmptied }, value, field.default, (typed) => {
      if (typed === undefined) delete stage[name];
      else stage[name] = typed;
      set(copyOf(stages));
    });
  }

  function options(selectors, chosen) {
    return Object.entries(catalog.stages).filter(([, kind]) => kind.selector === selectors)
      .map(([type, kind]) => h("option", { value: type, title: kind.help, selected: type === chosen }, type));
  }

  function stageRow(stage, index) {
    const kind = catalog.stages[stage.type] ?? { help: "No sampler has this name. Is its plug-in missing?", fields: {} };
    const isLast = index === stages.length - 1;
    const rows = Object.entries(kind.fields).map(([name, field]) => parameter(stage, name, field));
    const main = rows[0]?.matches(".is-number, .is-integer") ? rows.shift() : null;
    const at = (position, selector) => `.stage:nth-child(${position + 1}) ${selector}`;
    const move = (to) => edit(() => stages.splice(to, 0, ...stages.splice(index, 1)),
      at(to, `.${to < index ? "up" : "down"}`));
    const button = (name, ...described) => {
      const made = iconButton(...described);
      made.classList.add(name);
      return made;
    };
    const fold = button("fold", "⋯", `Help and parameters of ${stage.type}`, () => {
      if (!unfolded.delete(stage)) unfolded.add(stage);
      draw();
      root.querySelector(at(index, ".fold")).focus();
    });
    fold.setAttribute("aria-expanded", String(unfolded.has(stage)));
    const title = isLast
      ? h("select.selector", {
          "aria-label": "selector", title: kind.help,
          onchange: (event) => edit(() => (stages[index] = { type: event.target.value }), ".selector"),
        }, options(true, stage.type))
      : h("span.type", { title: kind.help }, stage.type);
    return h("li.stage", { "data-type": stage.type },
      h("div.line", {}, title, main, fold, !isLast && [
        button("up", "↑", `Move ${stage.type} up`, () => move(index - 1), index === 0),
        button("down", "↓", `Move ${stage.type} down`, () => move(index + 1), index === stages.length - 2),
        iconButton("×", `Remove ${stage.type}`, () => edit(() => stages.splice(index, 1), ".add")),
      ]),
      unfolded.has(stage) && h("div.parameters", {}, h("p.quiet", {}, kind.help), h("div.fields", {}, rows)));
  }

  function add(type) {
    const stage = { type };
    const first = Object.values(catalog.stages[type].fields)[0];
    if (first && first.kind !== "number" && first.kind !== "integer") unfolded.add(stage);
    stages.splice(-1, 0, stage);
  }

  function draw() {
    const menu = (name, label, choices, choose) =>
      h(`select.menu.${name}`, { "aria-label": label, onchange: (event) => edit(() => choose(event.target.value), `.${name}`) },
        h("option", { value: "", disabled: true, selected: true }, label), choices);
    const named = Object.entries(catalog.chains).map(([name, chain]) =>
      h("option", { value: name, title: chain.map((stage) => stage.type).join(" → ") }, name));
    fill(root,
      h("div.line", {},
        h("span.name", { title: "Filters act from top to bottom, and the selector picks the token." }, "samplers"),
        menu("add", "Add a stage", options(false), add),
        menu("start", "Start from", named, (name) => (stages = load(name)))),
      h("ol", {}, stages.map(stageRow)));
  }

  draw();
  return root;
}
