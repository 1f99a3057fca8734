// Wraps a text field, and offers the models on this machine beside it.
// `of` is "model" or "embedder". With `adds`, the field is a list that a choice is added to.
import { fill, h } from "./dom.js";
import { host } from "./host.js";

const LABEL = "Choose from this machine";
/** @type {ReturnType<typeof host.server.models> | undefined} */
let listing;

customElements.define(
  "model-menu",
  class extends HTMLElement {
    async connectedCallback() {
      const field = this.querySelector("input");
      if (!field || this.querySelector("select")) return;
      const menu = h("select", { "aria-label": LABEL, title: LABEL, "data-commands": true });
      const prompt = h("option", { value: "", disabled: true, selected: true }, "Looking for models…");
      // The menu's own events are no edit of the form.
      menu.addEventListener("input", (/** @type {Event} */ event) => event.stopPropagation());
      menu.addEventListener("change", (/** @type {Event} */ event) => {
        event.stopPropagation();
        const listed = [field.value.trim().replace(/,$/, ""), JSON.stringify(menu.value)];
        field.value = this.hasAttribute("adds") ? listed.filter(Boolean).join(", ") : menu.value;
        menu.value = "";
        for (const type of ["input", "change"]) field.dispatchEvent(new Event(type, { bubbles: true }));
      });
      this.append(fill(menu, prompt));
      listing ??= host.server.models();
      const offered = (await listing)?.[this.getAttribute("of") ?? "model"] ?? {};
      const groups = Object.entries(offered).map(([label, models]) => {
        const options = Object.entries(models).map(([name, text]) => h("option", { value: name, title: name }, text));
        return h("optgroup", { label }, options);
      });
      prompt.text = groups.length ? LABEL : "No models were found: type a name";
      prompt.hidden = groups.length > 0;
      menu.append(...groups);
    }
  },
);
