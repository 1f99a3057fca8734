// An editor is a control for a nested value. To its panel it is one hidden field, which holds JSON.
import { host } from "../kit/host.js";

const catalogLoaded = host.server.catalog();
export const openclLoaded = catalogLoaded.then(() => host.server.opencl());

/** `draw` returns elements, which edit `value` in place and then call `changed`.
 * @param {string} name
 * @param {(catalog: any, value: any, changed: () => void, options: any) => Node[]} draw */
export function defineEditor(name, draw) {
  customElements.define(
    `${name}-editor`,
    class extends HTMLElement {
      async connectedCallback() {
        const catalog = await catalogLoaded;
        const field = /** @type {HTMLInputElement} */ (this.firstElementChild);
        const value = JSON.parse(field.value);
        const changed = () => {
          field.value = JSON.stringify(value);
          field.dispatchEvent(new Event("input", { bubbles: true }));
        };
        this.append(...draw(catalog, value, changed, JSON.parse(this.dataset.options ?? "")));
      }
    },
  );
}
