// A chart follows the page's theme, and a download or an export gets what the user did to it on the screen.
import { host } from "./host.js";
import { panelOf } from "./panel.js";

let dark = host.isDark();
new MutationObserver(() => {
  if (dark === host.isDark()) return;
  dark = host.isDark();
  for (const plot of document.querySelectorAll(".chart-card .plot")) panelOf(plot).callWhenSettled("chart");
}).observe(document.body, { attributeFilter: ["class"] });

// Captured, so that the field is filled before the button's action reads it.
document.addEventListener(
  "click",
  ({ target }) => {
    const button = target instanceof Element && target.closest("[data-action=download_chart], [data-action=export]");
    if (!button) return;
    const card = button.closest(".chart-card") ?? button.closest(".panel")?.querySelector(".chart-card");
    if (!card) return;
    const plot = /** @type {any} */ (card.querySelector(".js-plotly-plot"));
    const axes = Object.entries(plot?.layout ?? {}).filter(([name]) => /^[xy]axis\d*$/.test(name));
    const seen = {
      width: plot?.clientWidth,
      ranges: Object.fromEntries(axes.map(([name, axis]) => [name, axis.range])),
      hidden: (plot?.data ?? []).flatMap((/** @type {any} */ trace, /** @type {number} */ index) =>
        trace.visible === "legendonly" ? [index] : [],
      ),
    };
    /** @type {HTMLInputElement} */ (card.querySelector("[name=seen]")).value = JSON.stringify(seen);
  },
  true,
);
