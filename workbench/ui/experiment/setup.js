// The name, seeds, repeats and prompts.
import { h } from "../kit/dom.js";
import { defineEditor } from "../settings/element.js";
import { fieldRow } from "../settings/fields.js";
import { promptsEditor } from "./prompts.js";

const SETUP = {
  name: ["Name", "Untitled", "Shown in History and on charts."],
  seeds: ["Seeds", "one drawn seed", "Each prompt runs once for each seed: numbers or ranges, such as 1, 2, 10-14."],
  repeats: ["Repeats", "1", "Timing repeats of each prompt and seed; rounds, for several workers."],
};

defineEditor("setup", (_, setup, changed, offered) => {
  const rows = Object.entries(SETUP).map(([name, [label, placeholder, help]]) => {
    const row = fieldRow(name, { kind: "string", label, help }, setup[name], placeholder, (text) => {
      setup[name] = text ?? "";
      changed();
    });
    row.dataset.cause = name;
    if (name === "seeds") row.firstChild.append(" (such as 1-5)");
    return row;
  });
  function startAnew() {
    delete setup.extends;
    extending.remove();
    changed();
  }
  const extending = h("div.notice", {}, `Only the trials that experiment ${setup.extends} lacks will run, and join it. `,
    h("button.link", { type: "button", onclick: startAnew }, "Make a new experiment instead"));
  return [...(setup.extends ? [extending] : []), h("div.fields.heading", {}, rows), promptsEditor(offered, setup.prompts, changed)];
});
