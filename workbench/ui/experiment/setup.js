// The name, seeds, repeats and prompts.
import { h } from "../kit/dom.js";
import { defineEditor } from "../settings/element.js";
import { fieldRow } from "../settings/fields.js";
import { promptsEditor } from "./prompts.js";

const SETUP = {
  name: ["Untitled", "Shown in History and on charts."],
  seeds: ["one drawn seed", "Each prompt runs once for each seed: numbers or ranges, such as 1, 2, 10-14."],
  repeats: ["1", "Timing repeats of each prompt and seed; rounds, for several workers."],
};

defineEditor("setup", (_, setup, changed, offered) => {
  const rows = Object.entries(SETUP).map(([name, [placeholder, help]]) =>
    fieldRow(name, { kind: "string", help }, setup[name], placeholder, (text) => {
      setup[name] = text ?? "";
      changed();
    }));
  return [h("section.card", {}, h("div.fields.heading", {}, rows), promptsEditor(offered, setup.prompts, changed))];
});
