// Putting a reply's HTML in place, with what the user had unfolded, focused or typed there.
import { controlsIn, read, write } from "./controls.js";
import { restoreDrafts } from "./drafts.js";
import { host } from "./host.js";

/** @type {Promise<any> | undefined} */
let plotly;

/** @param {string} text @param {"info" | "warning" | "error"} level */
export function notice(text, level) {
  const role = level === "error" ? "alert" : "status";
  return Object.assign(document.createElement("div"), { className: `notice ${level}`, role, textContent: text });
}

/** @param {Element} region @param {string} html @param {(control: HTMLInputElement) => boolean} staysAsTyped */
export function replace(region, html, staysAsTyped) {
  const folds = () => [...region.querySelectorAll("details")].filter((each) => each.dataset.fold);
  const unfolded = folds().flatMap((each) => (each.open ? [each.dataset.fold] : []));
  const typed = read(controlsIn(region).filter(staysAsTyped));
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  for (const plot of region.querySelectorAll(".js-plotly-plot")) plotly?.then((library) => library.purge(plot));

  region.innerHTML = html;

  for (const each of folds()) each.open ||= unfolded.includes(each.dataset.fold);
  restoreDrafts(region);
  write(controlsIn(region), typed);
  if (focused) successor(region, focused)?.focus({ preventScroll: true });
  region.querySelectorAll("[data-figure]").forEach(draw);
}

/** Without it, the keyboard would be back at the top of the page after each reply.
 * @param {Element} region @param {Element} old */
function successor(region, old) {
  const same = (/** @type {string[]} */ names) => (/** @type {Element} */ each) =>
    names.every((name) => each.getAttribute(name) === old.getAttribute(name));
  const alike = /** @type {HTMLElement[]} */ ([...region.querySelectorAll(old.tagName)]);
  if (old.id) return alike.find(same(["id"]));
  const named = alike.filter(same(["name", "data-action", "href"]));
  const worded = named.filter((each) => each.textContent === old.textContent);
  return worded.find(same(["value"])) ?? worded[0] ?? (old.hasAttribute("name") ? named[0] : undefined);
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
