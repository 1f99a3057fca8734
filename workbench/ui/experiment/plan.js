// The axes of the sweep, and those along which a search tunes.
import { copyOf, h, iconButton } from "../kit/dom.js";
import { chainEditor } from "../settings/chain.js";
import { defineEditor } from "../settings/element.js";
import { sameValue, wordFor } from "../settings/fields.js";
import { redraw } from "./parts.js";
import { goalEditor, rangeEditor, startingRange } from "./tune.js";

const SWEEP = { key: "sweep", title: "Sweep", adds: "Add an axis", done: "swept", about: "Every configuration runs at every combination of these values." };
const TUNE = { key: "tune", title: "Tune", adds: "Tune a setting", done: "tuned", about: "Search for each configuration's best values, and confirm them on held-out prompts." };

// With `goal`, a number starts as a range.
function axesEditor(catalog, axes, changed, { key, title, adds, done, about }, goal) {
  const root = h(`section.card.${key}`, { "aria-label": title });

  function edit(change) {
    change();
    changed();
    draw();
  }

  function fieldOf(name) {
    const [, stage, parameter] = name.split(".");
    return (stage ? catalog.stages[stage]?.fields[parameter] : catalog.fields[name]) ?? { kind: "json", help: "" };
  }

  function labelOf(name) {
    const stage = name.split(".")[1];
    const label = fieldOf(name).label ?? name;
    return stage && fieldOf(name).label ? `${catalog.stages[stage].label}: ${label}` : label;
  }

  const isNumber = (field) => field.kind === "number" || field.kind === "integer";
  const picked = (field) => (field.kind === "boolean" ? [false, true] : field.kind === "choice" && field.choices);

  function pick(axis, values) {
    axis.values = values;
    delete axis.text;
  }

  function chains(axis) {
    return h("div.chains", {},
      axis.values.map((chain, index) => h("div.one", {},
        chainEditor(catalog, chain, (edited) => {
          pick(axis, axis.values.with(index, edited));
          changed();
        }),
        iconButton("×", `Remove chain ${index + 1}`, () => edit(() => pick(axis, axis.values.toSpliced(index, 1)))))),
      h("div", {}, h("button.small", { type: "button", onclick: () => edit(() => pick(axis, [...axis.values, [{ type: "sample" }]])) }, "+ Chain")));
  }

  function ticks(axis, choices) {
    const ticked = (choice) => axis.values.some((value) => sameValue(value, choice));
    const unlisted = axis.values.filter((value) => !choices.some((choice) => sameValue(value, choice)));
    return h("div.ticks", {}, [...choices, ...unlisted].map((choice) => h("label", {},
      h("input", {
        type: "checkbox", checked: ticked(choice),
        onchange() {
          pick(axis, ticked(choice) ? axis.values.filter((value) => !sameValue(value, choice)) : [...axis.values, choice]);
          changed();
        },
      }), wordFor(fieldOf(axis.name), choice))));
  }

  function typed(axis, field) {
    const example = { integer: "1, 2, 4", number: "0.5, 0.8, 1.2", array: '["a"], ["b", "c"]' }[field.kind];
    const control = h("input", {
      type: "text", value: axis.text, spellcheck: "false", "aria-label": `Values of ${axis.name}`,
      placeholder: `Values with commas between${example ? `, such as ${example}` : ""}`,
      oninput(event) {
        axis.text = event.target.value;
        changed();
      },
    });
    return field.menu ? h("model-menu", { of: field.menu, adds: true }, control) : control;
  }

  function axisRow(axis, index) {
    const field = fieldOf(axis.name);
    const values = axis.range ? rangeEditor(axis, changed) : axis.name === "samplers" ? chains(axis) : picked(field) ? ticks(axis, picked(field)) : typed(axis, field);
    const other = axis.range ? { name: axis.name, text: "" } : { name: axis.name, range: startingRange({ bounds: {}, ...field }) };
    return h("div.axis", { "data-axis": axis.name }, h("div", {}, h("b", {}, labelOf(axis.name)), h("code", {}, axis.name)),
      h("div", {}, h("div", { "data-cause": `${key}/${axis.name}` }, values),
        h("p.quiet", {}, [field.help, field.range && `Range: ${field.range}.`].filter(Boolean).join(" "), " ",
          goal && isNumber(field) && h("button.link", { type: "button", onclick: () => edit(() => (axes[index] = other)) }, axis.range ? "List values instead" : "Give a range instead"))),
      iconButton("×", `Remove the axis ${axis.name}`, () => edit(() => axes.splice(index, 1))));
  }

  function add(name) {
    const field = fieldOf(name);
    edit(() => axes.push(goal && isNumber(field) ? { name, range: startingRange(field) } : name === "samplers" || picked(field)
      ? { name, values: goal && picked(field) ? [...picked(field)] : [copyOf(field.default)] }
      : { name, text: name === "model" ? field.default : "" }));
    [...root.querySelectorAll(".axis")].at(-1).querySelector("input, select")?.focus();
  }

  // Marks the configurations' own controls for these settings, whose values are replaced.
  function overruled() {
    const names = axes.map(({ name }) => (name === "samplers" ? ".chain > .line" : `[data-name="${CSS.escape(name)}"]`));
    return h("style", {}, names.map((name) => `#experiment-configs :is(.knobs, .folded .fields) > ${name} > .name::after { content: " (${done})"; font-weight: 600; }`));
  }

  function draw() {
    const stages = Object.entries(catalog.stages).map(([type, { label, fields }]) =>
      [label, Object.keys(fields).map((parameter) => `samplers.${type}.${parameter}`)]);
    const groups = [...Object.entries(catalog.groups), ...stages].filter(([, names]) => names.length);
    redraw(root,
      h("div.line", { "data-cause": key }, h("h3", {}, `${title} `, h("span.quiet", {}, about)),
        h("select", { "aria-label": adds, "data-commands": true, onchange: (event) => add(event.target.value) },
          h("option", { value: "" }, `${adds}…`),
          groups.map(([label, names]) => h("optgroup", { label }, names.map((name) =>
            h("option", { value: name, title: `${name}: ${fieldOf(name).help}`, disabled: axes.some((axis) => axis.name === name) }, labelOf(name))))))),
      axes.length > 0 && goal,
      axes.map(axisRow), overruled());
  }

  draw();
  return root;
}

defineEditor("plan", (catalog, { axes, tune }, changed, offered) => [
  axesEditor(catalog, axes, changed, SWEEP),
  axesEditor(catalog, tune.space, changed, TUNE, goalEditor(offered, tune, changed)),
]);
