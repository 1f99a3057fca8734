// The editor of the setting `method`: a menu of the methods, and the chosen one's parameters.
import { fill, h } from "../kit/dom.js";
import { fieldRow } from "./fields.js";

/** As `{type, ...parameters}`, or null for plain decoding. @param {any} given @returns {Record<string, any> | null} */
export function methodOf(given) {
  const method = given instanceof Object ? structuredClone(given) : { type: given ?? "plain" };
  return method.type === "plain" ? null : method;
}

/** @param {any} catalog @param {unknown} given @param {(method: object | string) => void} set */
export function methodEditor(catalog, given, set) {
  let method = methodOf(given);
  const parameters = h("div.parameters");
  const kinds = {
    plain: { label: "Plain decoding", help: catalog.fields.method.help, fields: {} },
    ...catalog.methods,
  };
  if (method) kinds[method.type] ??= { label: method.type, help: "No method has this name. Is its plug-in missing?" };

  const emit = () =>
    set(method && Object.keys(method).length > 1 ? structuredClone(method) : (method?.type ?? "plain"));

  /** @param {Record<string, any>} own @param {string} name @param {any} field */
  function parameter(own, name, field) {
    const value = name in own ? own[name] : field.default;
    const isLines = field.holdsTexts && !String(value).includes("\n");
    const shown = { ...field, kind: isLines ? "lines" : field.kind, canBeEmptied: field.kind === "array" };
    const row = fieldRow(name, shown, value, field.default, (/** @type {unknown} */ typed) => {
      if (typed === undefined) delete own[name];
      else own[name] = typed;
      if (field.kind === "choice") showWhatApplies(own);
      emit();
    });
    row.querySelector("[aria-label]").ariaLabel = `${kinds[own.type].label}: ${field.label}`;
    return row;
  }

  function draw() {
    const own = method;
    parameters.hidden = !own;
    if (!own) return parameters.replaceChildren();
    const { help, fields = {} } = kinds[own.type];
    const rows = Object.entries(fields).map(([name, field]) => parameter(own, name, field));
    fill(parameters, h("p.quiet", {}, help), h("div.fields", {}, rows));
    showWhatApplies(own);
  }

  /** A parameter whose help starts "For judge:" is shown when judge is chosen, or while it holds a value.
   * @param {Record<string, any>} own */
  function showWhatApplies(own) {
    /** @type {[string, any][]} */
    const fields = Object.entries(kinds[own.type].fields ?? {});
    for (const [name, { help }] of fields) {
      const wanted = help.match(/^For (\w+):/)?.[1];
      const menu = fields.find(([, field]) => field.choices.includes(wanted));
      const row = /** @type {HTMLElement} */ (parameters.querySelector(`[data-name="${CSS.escape(name)}"]`));
      row.hidden = !!menu && !(name in own) && (own[menu[0]] ?? menu[1].default) !== wanted;
    }
  }

  const menu = h(
    "select",
    {
      "aria-label": "Method",
      "data-commands": true,
      onchange() {
        method = methodOf(menu.value);
        emit();
        draw();
      },
    },
    Object.entries(kinds).map(([type, { label, help }]) =>
      h("option", { value: type, title: `${type}: ${help}`, selected: type === (method?.type ?? "plain") }, label),
    ),
  );
  const title = "method: how an output is made from the sampler chain's draws.";
  draw();
  return h("div.method", {}, h("div.line", {}, h("span.name", { title }, "Method"), menu), parameters);
}
