// The box that takes another tool's sampler preset, pasted or as a file.
import { h } from "../kit/dom.js";
import { host } from "../kit/host.js";
import { notice } from "../kit/regions.js";

/** @typedef {{tool: string, samplers: object[], settings: object, notes: string[], flags: string, error?: string}} Preset */

const TYPING_PAUSE_MS = 300;
const FROM_THE_MODEL =
  "As in llama.cpp, the model's own defaults replace those shown here, unless you edit a stage or close this box.";

/** It reads the text as it is typed. `hold` gets the text at once, and `take` the preset once it has been read.
 * The `first` text is the value already, so its stages are only shown.
 * @param {string} first
 * @param {{hold(text: string): void, take(preset: Preset, isNew: boolean): void, close(): void, takesOthers: boolean}} chain */
export function presetBox(first, { hold, take, close, takesOthers }) {
  let reads = 0;
  const told = h("div.collapsing", { role: "status" });
  const text = h("textarea", {
    rows: 3,
    spellcheck: "false",
    "aria-label": "Another tool's preset",
    placeholder: "--top-k 30 --min-p 0.02 --temp 0.7",
    oninput() {
      const turn = ++reads;
      hold(text.value);
      told.replaceChildren();
      if (text.value.trim()) setTimeout(() => turn === reads && read({ text: text.value }), TYPING_PAUSE_MS);
    },
  });
  text.value = first;
  if (first) read({ text: first }, false);

  /** @param {{text: string} | {upload?: string}} source */
  async function read(source, isNew = true) {
    const turn = ++reads;
    const preset = await host.server.preset(source);
    if (turn !== reads || !text.isConnected) return;
    if (!preset || preset.error) {
      told.replaceChildren(notice(preset?.error ?? "The server did not answer. Is it still running?", "error"));
      return;
    }
    take(preset, isNew);
    const others = Object.entries(preset.settings).map(([name, value]) => `${name}: ${JSON.stringify(value)}`);
    const besides = others.length ? [`${takesOthers ? "It also set" : "Left out:"} ${others.join(", ")}.`] : [];
    const lines = [`Read as a preset of ${preset.tool}.`, ...besides, ...preset.notes];
    if (preset.flags) lines.push(FROM_THE_MODEL);
    told.replaceChildren(...lines.map((line) => h("p.quiet", {}, line)));
  }

  const file = h("input", {
    type: "file",
    hidden: true,
    async onchange() {
      const uploaded = await host.upload(file.files[0]).catch(() => undefined);
      file.value = text.value = "";
      read({ upload: uploaded?.path });
    },
  });
  const button = (/** @type {string} */ label, /** @type {() => unknown} */ onclick) =>
    h("button.small", { type: "button", onclick }, label);
  return h(
    "div.parameters.foreign",
    {},
    h(
      "p.quiet",
      {},
      "A text-generation-webui or SillyTavern preset, a generation_config.json, a Modelfile, or llama.cpp's flags.",
    ),
    text,
    told,
    h(
      "div.line",
      {},
      button("Open a file…", () => file.click()),
      button("Close", close),
      file,
    ),
  );
}
