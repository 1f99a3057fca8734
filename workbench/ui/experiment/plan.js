// The axes of the sweep, and those along which a search tunes.
import { copyOf, h, iconButton } from "../kit/dom.js";
import { chainEditor } from "../settings/chain.js";
import { defineEditor } from "../settings/element.js";
import { sameValue, wordFor } from "../settings/fields.js";
import { methodEditor } from "../settings/method.js";
import { redraw } from "./parts.js";
import { goalEditor, rangeEditor, startingRange } from "./tune.js";

const SWEEP = { key: "sweep", title: "Sweep", adds: "Add an axis", done: "swept", about: "Every configuration runs at every combination of these values." };
const TUNE = { key: "tune", title: "Tune", adds: "Tune a setting", done: "tuned", about: "Search for each configuration's best values, and confirm them on held-out prompts." };

const EDITED_WHOLE = {
  samplers: { editor: chainEditor, noun: "Chain", first: [{ type: "sample" }] },
  method: { editor: methodEditor, noun: "Method", first: "plain" },
};

// With `goal`, a number starts as a range.
function axesEditor(catalog, axes, changed, { key, title, adds, done, about }, goal) {
  const root = h(`section.card.${key}`, { "aria-label": title });

  function edit(change) {
    change();
    changed();
    draw();
  }

  // Methods may share a parameter's name, as `n`. Those that a configuration uses say what it means.
  function ownersOf(name) {
    const [setting, part, parameter] = name.split(".");
    if (setting !== "method") return [[catalog.stages[part], parameter]].filter(([kind]) => kind?.fields[parameter]);
    const used = [...document.querySelectorAll("#experiment-configs .method > .line select")].map(({ value }) => value);
    const having = Object.keys(catalog.methods).filter((type) => part in catalog.methods[type].fields);
    const inUse = having.filter((type) => used.includes(type));
    return (inUse.length ? inUse : having).map((type) => [catalog.methods[type], part]);
  }

  function fieldOf(name) {
    const [kind, parameter] = ownersOf(name)[0] ?? [];
    return kind?.fields[parameter] ?? catalog.fields[name] ?? { kind: "json", help: "" };
  }

  function labelOf(name) {
    const owners = ownersOf(name).map(([kind]) => kind.label).join(", ");
    return `${owners && `${owners}: `}${fieldOf(name).label ?? name}`;
  }

  const isNumber = (field) => field.kind === "number" || field.kind === "integer";
  const picked = (field) => (field.kind === "boolean" ? [false, true] : field.kind === "choice" && field.choices);

  function pick(axis, values) {
    axis.values = values;
    delete axis.text;
  }

  function editors(axis) {
    const { editor, noun, first } = EDITED_WHOLE[axis.name];
    return h("div.chains", {},
      axis.values.map((value, index) => h("div.one", {},
        editor(catalog, value, (edited) => {
          pick(axis, axis.values.with(index, edited));
          changed();
        }),
        iconButton("×", `Remove ${noun.toLowerCase()} ${index + 1}`, () => edit(() => pick(axis, axis.values.toSpliced(index, 1)))))),
      h("div", {}, h("button.small", { type: "button", onclick: () => edit(() => pick(axis, [...axis.values, first])) }, `+ ${noun}`)));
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
    const values = axis.range ? rangeEditor(axis, changed) : axis.name in EDITED_WHOLE ? editors(axis) : picked(field) ? ticks(axis, picked(field)) : typed(axis, field);
    const other = axis.range ? { name: axis.name, text: "" } : { name: axis.name, range: startingRange({ bounds: {}, ...field }) };
    return h("div.axis", { "data-axis": axis.name }, h("div", {}, h("b", {}, labelOf(axis.name)), h("code", {}, axis.name)),
      h("div", {}, h("div", { "data-cause": `${key}/${axis.name}` }, values),
        h("p.quiet", {}, [field.help, field.range && `Range: ${field.range}.`].filter(Boolean).join(" "), " ",
          goal && isNumber(field) && h("button.link", { type: "button", onclick: () => edit(() => (axes[index] = other)) }, axis.range ? "List values instead" : "Give a range instead"))),
      iconButton("×", `Remove the axis ${axis.name}`, () => edit(() => axes.splice(index, 1))));
  }

  function add(name) {
    const field = fieldOf(name);
    edit(() => axes.push(goal && isNumber(field) ? { name, range: startingRange(field) } : name in EDITED_WHOLE || picked(field)
      ? { name, values: goal && picked(field) ? [...picked(field)] : [name === "method" ? "plain" : copyOf(field.default)] }
      : { name, text: name === "model" ? field.default : "" }));
    [...root.querySelectorAll(".axis")].at(-1).querySelector("input, select")?.focus();
  }

  // Marks the configurations' own controls for these settings, whose values are replaced.
  function overruled() {
    const labels = axes.map(({ name }) => {
      const [setting, part, parameter] = name.split(".").map(CSS.escape);
      if (parameter) return `.stage[data-type="${part}"]:has([data-name="${parameter}"]) > .type`;
      if (part) return `.method [data-name="${part}"] > .name`;
      const own = { samplers: ".chain > .line", method: ".method > .line" }[name] ?? `[data-name="${setting}"]`;
      return `:is(.knobs, .folded > .fields) > ${own} > .name`;
    });
    return h("style", {}, labels.map((label) => `#experiment-configs ${label}::after { content: " (${done})"; font-weight: 600; }`));
  }

  function draw() {
    const paths = (kinds, stem) => Object.entries(kinds).map(([type, { label, fields }]) =>
      [label, Object.entries(fields).map(([name, field]) => [`${stem(type)}.${name}`, `${label}: ${field.label}`, field.help])]);
    const settings = Object.entries(catalog.groups).map(([label, names]) =>
      [label, names.map((name) => [name, catalog.fields[name].label, catalog.fields[name].help])]);
    const groups = [...settings, ...paths(catalog.methods, () => "method"), ...paths(catalog.stages, (type) => `samplers.${type}`)]
      .filter(([, names]) => names.length);
    redraw(root,
      h("div.line", { "data-cause": key }, h("h3", {}, `${title} `, h("span.quiet", {}, about)),
        h("select", { "aria-label": adds, "data-commands": true, onchange: (event) => add(event.target.value) },
          h("option", { value: "" }, `${adds}…`),
          groups.map(([label, names]) => h("optgroup", { label }, names.map(([name, text, help]) =>
            h("option", { value: name, title: `${name}: ${help}`, disabled: axes.some((axis) => axis.name === name) }, text)))))),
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
