// The box that takes another tool's sampler preset, pasted or as a file.
import { h } from "../kit/dom.js";
import { host } from "../kit/host.js";
import { notice } from "../kit/regions.js";

/** @typedef {{tool: string, samplers: object[], settings: object, notes: string[], error?: string}} Preset */

/** @param {(preset: Preset) => void} take @param {() => void} close */
export function presetBox(take, close) {
  const text = h("textarea", {
    rows: 3,
    spellcheck: "false",
    "aria-label": "Another tool's preset",
    placeholder: "--top-k 30 --min-p 0.02 --temp 0.7",
  });
  const told = h("div.collapsing");

  /** @param {{text: string} | {upload?: string}} source */
  async function read(source) {
    const preset = await host.server.preset(source);
    if (preset && !preset.error) take(preset);
    else told.replaceChildren(notice(preset?.error ?? "The server did not answer. Is it still running?", "error"));
  }

  const file = h("input", {
    type: "file",
    hidden: true,
    async onchange() {
      const uploaded = await host.upload(file.files[0]).catch(() => undefined);
      file.value = "";
      read({ upload: uploaded?.path });
    },
  });
  const button = (/** @type {string} */ label, /** @type {() => unknown} */ onclick) =>
    h("button.small", { type: "button", onclick }, label);
  return h(
    "div.parameters.foreign",
    {},
    h("p.quiet", {}, "A text-generation-webui or SillyTavern preset, a generation_config.json, or llama.cpp's flags."),
    text,
    told,
    h(
      "div.line",
      {},
      button("Use this text", () => read({ text: text.value })),
      button("Open a file…", () => file.click()),
      button("Close", close),
      file,
    ),
  );
}
