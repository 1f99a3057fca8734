// Small controls that the tab's editors share.
import { h as element, fill } from "../kit/dom.js";

/** @type {(name: string, attributes?: Record<string, any>, ...children: any[]) => any} */
export const h = element;

/** @typedef {[value: string, text: string]} Choice */

/** @param {Choice[]} choices @param {string} [chosen] */
export const options = (choices, chosen) =>
  choices.map(([value, text]) => h("option", { value, selected: value === chosen }, text));

/** @param {Record<string, Record<string, string>>} groups Labels by name. @param {string} [chosen] */
export function grouped(groups, chosen) {
  const isListed = !chosen || Object.values(groups).some((own) => chosen in own);
  return [
    ...options(isListed ? [] : [[chosen, chosen]], chosen),
    ...Object.entries(groups).map(([label, own]) => h("optgroup", { label }, options(Object.entries(own), chosen))),
  ];
}

/** When a menu of metrics is opened, it gains the criteria that are typed for the judge.
 * @param {HTMLSelectElement} menu */
export function offerCriteria(menu) {
  menu.addEventListener("focus", () => {
    const typed = document.querySelector('#experiment-keys [data-name="judge.criteria"] textarea');
    const lines = typed instanceof HTMLTextAreaElement ? typed.value : "";
    for (const [, name] of lines.matchAll(/^\s*([A-Za-z]\w*)\s*[:=]/gm)) {
      if ([...menu.options].some((option) => option.value === `judge_${name}`)) continue;
      menu.querySelector("optgroup")?.prepend(...options([[`judge_${name}`, `Judge: ${name}`]]));
    }
  });
}

/** A labelled control, with its key and its help as a hint.
 * @param {string} key @param {string} label @param {string} help @param {HTMLElement} control */
export function field(key, label, help, control) {
  control.setAttribute("aria-label", label);
  control.setAttribute("aria-description", `${key}: ${help}`);
  const hint = h("span.help", { "aria-hidden": "true" }, h("code", {}, key), " ", help);
  return h("label.field", { "data-name": key }, h("span.name", {}, label), control, hint);
}

/** Draws anew, and gives the keyboard's place to the control of the same name.
 * @param {HTMLElement} root @param {...any} children */
export function redraw(root, ...children) {
  const nameOf = (/** @type {Element} */ each) => each.getAttribute("aria-label") ?? each.textContent;
  const old = root.contains(document.activeElement) ? document.activeElement : null;
  const controls = () => /** @type {HTMLElement[]} */ ([...root.querySelectorAll("input, select, textarea, button")]);
  const place = controls().indexOf(/** @type {HTMLElement} */ (old));
  fill(root, children);
  if (!old) return;
  const heir = controls().find((each) => each.tagName === old.tagName && nameOf(each) === nameOf(old));
  (heir ?? controls().at(Math.min(place, controls().length - 1)))?.focus({ preventScroll: true });
  if (!(heir instanceof HTMLInputElement || heir instanceof HTMLTextAreaElement) || heir.type === "checkbox") return;
  const { selectionStart, selectionEnd } = /** @type {HTMLInputElement} */ (old);
  heir.setSelectionRange(selectionStart, selectionEnd);
}

/** Sets a key, or removes it. @param {Record<string, any>} holder @param {string} key @param {unknown} value */
export function assign(holder, key, value) {
  if (value === undefined) delete holder[key];
  else holder[key] = value;
}

/** A number, or what was typed in its place for the server to explain. @param {string} text */
export const numberIn = (text) => (!text.trim() ? undefined : Number.isFinite(Number(text)) ? Number(text) : text);
