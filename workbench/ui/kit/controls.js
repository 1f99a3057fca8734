// Controls as fields: a name and a string for each, with commas between the ticked boxes of one name.
/** @import {Fields} from "./host.js" */

/** @param {Element} scope */
export const controlsIn = (scope) =>
  /** @type {HTMLInputElement[]} */ ([...scope.querySelectorAll(":is(input, select, textarea)[name]")]);

/** @param {HTMLInputElement[]} controls */
export function read(controls) {
  /** @type {Fields} */
  const found = {};
  for (const { name, type, value, checked } of controls) {
    if (type === "checkbox") found[name] = [found[name], checked && value].filter(Boolean).join(",");
    else if (type !== "radio" || checked) found[name] = value;
  }
  return found;
}

/** @param {HTMLInputElement[]} controls @param {Fields} fields */
export function write(controls, fields) {
  for (const each of controls.filter(({ name }) => name in fields)) {
    const value = fields[each.name];
    if (each.type === "checkbox") each.checked = value.split(",").includes(each.value);
    else if (each.type === "radio") each.checked = each.value === value;
    else each.value = value;
  }
}

/** @param {Fields} fields @param {(name: string) => boolean} wanted */
export const only = (fields, wanted) => Object.fromEntries(Object.entries(fields).filter(([name]) => wanted(name)));
