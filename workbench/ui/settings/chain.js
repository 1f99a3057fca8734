// The chain editor: filters in any order, then one selector.
import { copyOf, fill, h, iconButton } from "../kit/dom.js";
import { fieldRow, sameValue } from "./fields.js";
import { presetBox } from "./foreign.js";
import { idleStage, stagesOf } from "./names.js";

const FOREIGN = "another tool";

// `setOthers` takes the settings that a preset has besides its chain, where there is a place for them.
// While another tool's preset is being read, its text is the value, so a run never starts without it.
export function chainEditor(catalog, given, set, setOthers, searches = () => false) {
  const [list, below] = [h("ol"), h("div")];
  const isText = typeof given === "string" && !(given in catalog.chains);
  let stages = stagesOf(catalog, isText ? [] : given);
  let unfolded = null;
  let foreign = isText && pasteBox(given);
  let told = "";
  const kindOf = (stage) =>
    catalog.stages[stage.type] ?? { label: stage.type, help: "No sampler has this name. Is its plug-in missing?", fields: {} };
  const mainOf = (stage) => Object.entries(kindOf(stage).fields).slice(0, 1)
    .filter(([, field]) => field.kind === "number" || field.kind === "integer");
  const restOf = (stage) => Object.entries(kindOf(stage).fields).slice(mainOf(stage).length);
  const at = (position, selector) => `.stage:nth-child(${position + 1}) ${selector}`;

  function show(focus) {
    draw();
    root.querySelector(focus)?.focus();
  }

  function edit(change, focus) {
    [foreign, told] = [null, ""];
    change();
    set(copyOf(stages));
    show(focus);
  }

  function parameter(stage, [name, field]) {
    const canBeEmptied = field.kind === "array" || field.kind === "object";
    const value = name in stage ? stage[name] : field.default;
    const row = fieldRow(name, { ...field, canBeEmptied }, value, field.default, (typed) => {
      if (typed === undefined) delete stage[name];
      else stage[name] = typed;
      set(copyOf(stages));
    });
    row.querySelector("[aria-label]").ariaLabel = `${kindOf(stage).label}: ${field.label}`;
    return row;
  }

  function options(selectors, chosen) {
    return Object.entries(catalog.stages).filter(([, kind]) => kind.selector === selectors)
      .sort(([, one], [, other]) => one.label.localeCompare(other.label))
      .map(([type, kind]) => h("option", { value: type, title: `${type}: ${kind.help}`, selected: type === chosen }, kind.label));
  }

  function stageRow(stage, index) {
    const { label, help } = kindOf(stage);
    const isLast = index === stages.length - 1;
    const isAdjusted = restOf(stage).some(([name, field]) => name in stage && !sameValue(stage[name], field.default));
    const fold = h(isAdjusted ? "button.type.adjusted" : "button.type", {
      type: "button", title: `${stage.type}: ${help}`, "aria-label": `${label}: help and parameters`,
      "aria-expanded": String(unfolded === stage),
      onclick() {
        unfolded = unfolded === stage ? null : stage;
        show(at(index, ".type"));
      },
    }, isLast ? "⋯" : label);
    const main = mainOf(stage).map((entry) => parameter(stage, entry));
    if (!isLast) {
      return h("li.stage", { "data-type": stage.type }, fold, main,
        iconButton("×", `Remove ${label}`, () => edit(() => stages.splice(index, 1), ".add")));
    }
    const selector = h("select.selector", {
      "aria-label": "Selector", title: `${stage.type}: ${help}`, "data-commands": true,
      onchange: (event) => edit(() => (stages[index] = { type: event.target.value }), ".selector"),
    }, options(true, stage.type));
    return h("li.stage", { "data-type": stage.type }, selector, main, restOf(stage).length > 0 && fold);
  }

  function parameters(stage, index) {
    const move = (name, text, to) => h(`button.small.${name}`, {
      type: "button", "data-repeats": true, disabled: to < 0 || to > stages.length - 2,
      onclick: () => edit(() => stages.splice(to, 0, ...stages.splice(index, 1)), `.${name}:enabled`),
    }, text);
    return h("div.parameters", {},
      h("p.quiet", {}, h("code", {}, stage.type), " ", kindOf(stage).help),
      h("div.fields", {}, restOf(stage).map((entry) => parameter(stage, entry))),
      index < stages.length - 1 && stages.length > 2 &&
        h("div.line", {}, move("earlier", "Move earlier", index - 1), move("later", "Move later", index + 1)));
  }

  function add(type) {
    const stage = { type };
    if (!mainOf(stage).length && restOf(stage).length) unfolded = stage;
    stages.splice(catalog.stages[type].goesFirst ? 0 : -1, 0, stage);
    if (idleStage(catalog, stages) !== catalog.stages[type] || searches()) return;
    stages[stages.length - 1] = { type: "sample" };
    told = `Greedy became Sample, because ${kindOf(stage).label} would change nothing before Greedy.`;
  }

  function pasteBox(text) {
    function take(preset, isNew) {
      stages = preset.samplers;
      drawStages();
      if (!isNew) return;
      setOthers?.(preset.settings);
      // Flags stay text until a stage is edited, so that the model's own defaults can fill them in.
      set(preset.flags || copyOf(stages));
    }
    function hold(typed) {
      setOthers?.({});
      set(typed.trim() ? typed : copyOf(stages));
    }
    return presetBox(text, { hold, take, close: () => edit(() => {}, ".start"), takesOthers: Boolean(setOthers) });
  }

  function start(name) {
    if (name === FOREIGN) foreign = pasteBox("");
    else {
      stages = stagesOf(catalog, name);
      setOthers?.({});
    }
  }

  const drawStages = () => fill(list, stages.map(stageRow));

  function draw() {
    const idle = idleStage(catalog, stages);
    const note = told || (idle && `${idle.label} changes no token before Greedy, unless beams are searched. Choose Sample to draw.`);
    drawStages();
    fill(below, note && h("p.quiet", { role: "status" }, note), foreign,
      stages.includes(unfolded) && parameters(unfolded, stages.indexOf(unfolded)));
  }

  function menu(name, label, choices, choose) {
    function onchange({ target }) {
      const { value } = target;
      target.value = "";
      edit(() => choose(value), value === FOREIGN ? ".foreign textarea" : `.${name}`);
    }
    return h(`select.menu.${name}`, { "aria-label": label, "data-commands": true, onchange },
      h("option", { value: "", disabled: true, selected: true }, label), choices);
  }

  const named = Object.entries(catalog.chains).map(([name, chain]) =>
    h("option", { value: name, title: chain.map((stage) => stage.type).join(" → ") }, name));
  const root = h("div.chain", {},
    h("div.line", {},
      h("span.name", { title: "samplers: filters act in this order, and the selector picks the token." }, "Samplers"),
      menu("add", "Add a stage", options(false), add),
      menu("start", "Start from", [h("option", { value: FOREIGN }, "Another tool's preset…"), named], start)),
    list, below);
  draw();
  return root;
}
