// The sweep's axes, and the experiment's remaining keys.
import { copyOf, fill, h, iconButton } from "../kit/dom.js";
import { chainEditor } from "../settings/chain.js";
import { defineEditor } from "../settings/element.js";
import { fieldRow, sameValue } from "../settings/fields.js";

function sweepEditor(catalog, axes, changed) {
  const root = h("section.card.sweep");

  function edit(change) {
    change();
    changed();
    draw();
  }

  function fieldOf(name) {
    const [, stage, parameter] = name.split(".");
    return (stage ? catalog.stages[stage]?.fields[parameter] : catalog.fields[name]) ?? { kind: "json", help: "" };
  }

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
      }), String(choice ?? "automatic"))));
  }

  function typed(axis, field) {
    const example = { integer: "1, 2, 4", number: "0.5, 0.8, 1.2", array: '["a"], ["b", "c"]' }[field.kind];
    return h("input", {
      type: "text", value: axis.text, spellcheck: "false", "aria-label": `Values of ${axis.name}`,
      placeholder: `Values with commas between${example ? `, such as ${example}` : ""}`,
      oninput(event) {
        axis.text = event.target.value;
        changed();
      },
    });
  }

  function axisRow(axis, index) {
    const field = fieldOf(axis.name);
    const values = axis.name === "samplers" ? chains(axis) : picked(field) ? ticks(axis, picked(field)) : typed(axis, field);
    return h("div.axis", { "data-axis": axis.name }, h("b", {}, axis.name),
      h("div", {}, values, h("p.quiet", {}, [field.help, field.range && `Range: ${field.range}.`].filter(Boolean).join(" "))),
      iconButton("×", `Remove the axis ${axis.name}`, () => edit(() => axes.splice(index, 1))));
  }

  function add(name) {
    const field = fieldOf(name);
    edit(() => axes.push(name === "samplers" || picked(field)
      ? { name, values: [copyOf(field.default)] }
      : { name, text: name === "model" ? field.default : "" }));
    root.querySelector(".axis:last-child input")?.focus();
  }

  function draw() {
    const stages = Object.entries(catalog.stages).map(([type, { fields }]) =>
      [`Stage ${type}`, Object.keys(fields).map((parameter) => `samplers.${type}.${parameter}`)]);
    const groups = [...Object.entries(catalog.groups), ...stages].filter(([, names]) => names.length);
    fill(root,
      h("div.line", {}, h("h3", {}, "Sweep ", h("span.quiet", {}, "Every configuration runs at every combination of these values.")),
        h("select", { "aria-label": "Add an axis", onchange: (event) => add(event.target.value) },
          h("option", { value: "" }, "Add an axis…"),
          groups.map(([label, names]) => h("optgroup", { label }, names.map((name) =>
            h("option", { value: name, title: fieldOf(name).help, disabled: axes.some((axis) => axis.name === name) }, name)))))),
      axes.map(axisRow));
  }

  draw();
  return root;
}

function keysEditor(fields, keys, changed) {
  const summary = h("summary");
  const mark = () => {
    fill(summary, "Mode, arrivals, judge and more", h("span.changes", {}, Object.keys(keys).join(", ")));
    rows.forEach((row) => row.classList.toggle("changed", row.dataset.name in keys));
  };
  const rows = Object.entries(fields).map(([name, field]) => {
    const row = fieldRow(name, field, keys[name], field.default, (value) => {
      if (value === undefined) delete keys[name];
      else keys[name] = value;
      mark();
      changed();
    });
    if (field.default == null) row.querySelector("input")?.setAttribute("placeholder", "none");
    return row;
  });
  mark();
  return h("details.card.keys", {}, summary, h("div.fields", {}, rows));
}

defineEditor("plan", (catalog, { axes, keys }, changed, fields) => [sweepEditor(catalog, axes, changed), keysEditor(fields, keys, changed)]);
