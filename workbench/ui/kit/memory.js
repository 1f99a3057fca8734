// What the browser remembers for a user. Each of its tabs has its own, which starts as a copy of the last written.
import { host } from "./host.js";

/** Empty without a login. */
export const user = (await host.server.user()) ?? "";
const prefix = `workbench/${encodeURIComponent(user)}/`;

if (!sessionStorage.getItem(prefix)) {
  sessionStorage.setItem(prefix, "copied");
  for (const [key, text] of Object.entries(localStorage)) if (key.startsWith(prefix)) sessionStorage.setItem(key, text);
}

/** @param {string} name @returns {Record<string, string> | null} */
export const recall = (name) => JSON.parse(sessionStorage.getItem(prefix + name) ?? "null");

/** @param {string} name */
export function forget(name) {
  if (sessionStorage.getItem(prefix + name) === localStorage.getItem(prefix + name)) {
    localStorage.removeItem(prefix + name);
  }
  sessionStorage.removeItem(prefix + name);
  unkept.delete(name);
  warn();
}

/** Those for which the browser had no room. @type {Set<string>} */
const unkept = new Set();

/** @param {string} name @param {Record<string, string>} fields */
export function keep(name, fields) {
  const text = JSON.stringify(fields);
  try {
    if (text !== sessionStorage.getItem(prefix + name)) {
      for (const storage of [localStorage, sessionStorage]) storage.setItem(prefix + name, text);
    }
    unkept.delete(name);
  } catch {
    unkept.add(name);
  }
  warn();
}

function warn() {
  document.querySelector(".no-room")?.toggleAttribute("hidden", unkept.size === 0);
}
