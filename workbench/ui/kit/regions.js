// Putting a reply's HTML in place, with what the user had unfolded, focused or typed there.
import { host } from "./host.js";

/** @type {Promise<any> | undefined} */
let plotly;

/** @param {string} text @param {"info" | "error"} level */
export function notice(text, level) {
  const role = level === "error" ? "alert" : "status";
  return Object.assign(document.createElement("div"), { className: `notice ${level}`, role, textContent: text });
}

/** Those that hold a panel's fields. @param {Element} scope */
export const controlsIn = (scope) =>
  /** @type {HTMLInputElement[]} */ ([...scope.querySelectorAll(":is(input, select, textarea)[name]")]);

/** @param {Element} region @param {string} html @param {boolean} keepsTyped */
export function replace(region, html, keepsTyped) {
  const folds = () => [...region.querySelectorAll("details")].filter((each) => each.dataset.fold);
  const unfolded = folds().flatMap((each) => (each.open ? [each.dataset.fold] : []));
  const typed = controlsIn(region).filter((each) => keepsTyped && each.form && each.value !== each.defaultValue);
  const focused = controlsIn(region).find((each) => each === document.activeElement);
  const focusedId = region.contains(document.activeElement) && document.activeElement?.id;
  for (const plot of region.querySelectorAll(".js-plotly-plot")) plotly?.then((library) => library.purge(plot));

  region.innerHTML = html;

  const named = (/** @type {string} */ name) => controlsIn(region).filter((each) => each.name === name);
  for (const each of folds()) each.open ||= unfolded.includes(each.dataset.fold);
  for (const { name, value } of typed) for (const each of named(name)) each.value = value;
  const alike = named(focused?.name ?? "");
  const successor = alike.find((each) => each.value === focused?.value) ?? alike[0];
  (focusedId ? document.getElementById(focusedId) : successor)?.focus({ preventScroll: true });
  region.querySelectorAll("[data-figure]").forEach(draw);
}

/** @param {Element} plot */
async function draw(plot) {
  plotly ??= new Promise((resolve, reject) => {
    const onload = () => resolve(Reflect.get(window, "Plotly"));
    document.head.append(
      Object.assign(document.createElement("script"), { src: host.plotly, onload, onerror: reject }),
    );
  });
  const figure = JSON.parse(plot.getAttribute("data-figure") ?? "");
  plot.removeAttribute("data-figure");
  const library = await plotly.catch(() => {
    plotly = undefined;
    plot.replaceWith(notice("The chart library did not load.", "error"));
  });
  if (!plot.isConnected) return;
  plot.replaceChildren();
  library.newPlot(plot, figure);
}
