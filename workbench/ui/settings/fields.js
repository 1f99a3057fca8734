// One control for one field of the schema. What cannot be parsed is passed on as typed, for the server to explain.
import { h } from "../kit/dom.js";

const HOW_TO_TYPE = {
  array: 'Separate items with commas, and quote text: "a", "\\n".',
  object: 'Pairs, such as "word": -5.',
  lines: "One on each line.",
  json: "As JSON.",
  document: "As JSON.",
};

export const sameValue = (a, b) => JSON.stringify(a ?? null) === JSON.stringify(b ?? null);

// Where a column is to leave empty what the shared settings fill in.
const AUTOMATIC = /^(auto|automatic|none|null)$/i;

export function wordFor(field, value) {
  if (value == null) return field.empty ?? "automatic";
  return typeof value === "boolean" ? (value ? "on" : "off") : String(value);
}

function asText(field, value) {
  if (value == null) return "";
  if (field.kind === "lines") return [value].flat().join("\n");
  if (field.kind === "document" && typeof value === "object") return JSON.stringify(value, null, 2);
  if (Array.isArray(value)) return value.map((item) => JSON.stringify(item)).join(", ");
  if (typeof value !== "object") return String(value);
  return field.kind === "object" ? JSON.stringify(value).slice(1, -1) : JSON.stringify(value);
}

function fromText(field, text) {
  if (field.kind === "string" || field.kind === "text") return text;
  if (field.kind === "lines") return text.split("\n").filter((line) => line.trim());
  if (field.kind === "integer" || field.kind === "number") {
    if (field.choices?.includes(null) && AUTOMATIC.test(text.trim())) return null;
    return text.trim() && Number.isFinite(Number(text)) ? Number(text) : text;
  }
  const [open, close] = { array: "[]", object: "{}" }[field.kind] ?? ["", ""];
  try {
    return JSON.parse(text.trim().startsWith(open) ? text : open + text + close);
  } catch {
    return text;
  }
}

function isInRange(field, value) {
  if (value == null || (field.kind !== "integer" && field.kind !== "number")) return true;
  const { minimum, maximum, exclusiveMinimum, exclusiveMaximum } = field.bounds;
  const isNumber = field.kind === "integer" ? Number.isInteger(value) : typeof value === "number";
  return isNumber && !(value < minimum || value > maximum || value <= exclusiveMinimum || value >= exclusiveMaximum);
}

function choiceControl(field, shown, set) {
  const choices = field.choices.some((choice) => sameValue(choice, shown)) ? field.choices : [...field.choices, shown];
  const name = (choice) => field.describe?.(choice) ?? wordFor(field, choice);
  const control = h("select", { onchange: () => set(choices[control.selectedIndex]) },
    choices.map((choice) => h("option", { value: String(choice ?? ""), selected: sameValue(choice, shown) }, name(choice))));
  control.showResolved = (resolved) => {
    const at = choices.findIndex((choice) => choice == null || choice === "auto");
    if (at >= 0) control.options[at].text = resolved && at === control.selectedIndex ? `auto: ${resolved}` : name(choices[at]);
  };
  return control;
}

function textControl(field, value, inherited, set) {
  const isLong = ["text", "document", "lines"].includes(field.kind);
  const control = h(isLong ? "textarea" : "input", {
    type: !isLong && "text",
    rows: isLong && (field.kind === "document" ? 6 : 2),
    spellcheck: "false",
    placeholder: inherited == null ? wordFor(field, null) : asText(field, inherited) || "none",
    "aria-invalid": String(!isInRange(field, value)),
    oninput() {
      const emptied = field.canBeEmptied ? fromText(field, "") : undefined;
      const typed = control.value === "" ? emptied : fromText(field, control.value);
      control.setAttribute("aria-invalid", String(!isInRange(field, typed)));
      set(typed);
    },
  });
  const isNumber = field.kind === "integer" || field.kind === "number";
  control.value = value === null && inherited != null && isNumber ? "auto" : asText(field, value);
  if (inherited == null) control.showResolved = (resolved) => (control.placeholder = resolved ? `auto: ${resolved}` : wordFor(field, null));
  if (field.canBeEmptied) control.placeholder = field.kind === "lines" ? "one on each line" : "none";
  return control;
}

// `value` is undefined where `inherited` applies, and `set` gets undefined to go back to it.
export function fieldRow(name, field, value, inherited, set) {
  const shown = value === undefined ? inherited : value;
  const choose = (choice) => set(sameValue(choice, inherited) ? undefined : choice);
  let control;
  if (field.kind === "choice") control = choiceControl(field, shown, choose);
  else if (field.kind === "boolean") {
    control = h("input", { type: "checkbox", checked: !!shown, onchange: () => choose(control.checked) });
  } else control = textControl(field, value, inherited, set);
  const range = field.range && `Range: ${field.range}.`;
  const help = [field.help, range, HOW_TO_TYPE[field.kind]].filter(Boolean).join(" ");
  const label = field.label ?? name;
  control.setAttribute("aria-label", label);
  control.setAttribute("aria-description", `${name}: ${help}`);
  const row = h(`label.field.is-${field.kind}`, { "data-name": name },
    h("span.name", {}, label), field.menu ? h("model-menu", { of: field.menu }, control) : control, h("span.help", { "aria-hidden": "true" }, h("code", {}, name), " ", help));
  row.showResolved = control.showResolved;
  return row;
}
