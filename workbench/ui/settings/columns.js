// Shared settings above one card for each configuration, which inherits them.
import { copyOf, fill, h, iconButton } from "../kit/dom.js";
import { host } from "../kit/host.js";
import { settingsEditor } from "./editor.js";
import { defineEditor } from "./element.js";
import { describe } from "./names.js";

const RESOLVING_PAUSE_MS = 300;

defineEditor("columns", (catalog, value, changed, { shared, knobs, without, hues, least, most }) => {
  const { base, configs } = value;
  const cards = h("div.columns");
  const descriptions = () => describe(catalog, base, configs.map((config) => config.settings));
  const described = new Map(descriptions().map((text, index) => [configs[index], text]));
  let drawn = new Map();
  let resolving;

  // A name from a file counts as automatic if it only says what the chain is, or a column called greedy could sample.
  for (const config of configs) {
    const chain = describe(catalog, base, [config.settings])[0].toLowerCase();
    const automatic = ["default", chain, `greedy + ${chain}`, config.settings.samplers, described.get(config).toLowerCase()];
    config.automatic ??= automatic.includes(config.name.toLowerCase());
  }

  function rename() {
    for (const [index, text] of descriptions().entries()) {
      const config = configs[index];
      const stays = !config.automatic || (config.name && text === described.get(config) && !config.name.startsWith(`${text} (`));
      described.set(config, text);
      if (stays) continue;
      const isTaken = (name) => configs.some((other, at) => other !== config && other.name === name && (at < index || !other.automatic || described.get(other) !== text));
      config.name = text;
      for (let number = 2; isTaken(config.name); number += 1) config.name = `${text} (${number})`;
    }
    for (const [index, name] of cards.querySelectorAll(".title").entries()) {
      if (name !== document.activeElement && configs[index]) name.value = configs[index].name;
    }
  }

  function resolve() {
    clearTimeout(resolving);
    const timer = (resolving = setTimeout(async () => {
      const found = await host.server.resolved(value);
      const editors = [sharedEditor, ...cards.querySelectorAll(".settings")];
      if (timer === resolving) editors.forEach((editor, index) => editor.showResolved(found?.[index] ?? {}));
    }, RESOLVING_PAUSE_MS));
  }

  function edited() {
    rename();
    changed();
    resolve();
  }

  function edit(change, focus) {
    change();
    edited();
    draw();
    if (focus !== undefined) cards.children[Math.min(focus, configs.length - 1)].querySelector(".copy:enabled, .title").focus();
  }

  function card(config, index) {
    const name = h("textarea.title", {
      rows: 1, "aria-label": "Name of the configuration", spellcheck: "false", placeholder: "Named by what differs",
      onkeydown: (event) => event.key === "Enter" && event.preventDefault(),
      oninput() {
        config.name = name.value.replace(/\s+/g, " ");
        config.automatic = !config.name.trim();
        if (config.automatic) config.name = "";
        edited();
      },
      onblur: () => (name.value = config.name),
    }, config.name);
    const isOpen = drawn.get(config)?.querySelector("details[open]") != null;
    const full = configs.length >= most;
    const copy = () => ({ name: "", automatic: true, settings: copyOf(config.settings), pasted: config.pasted });
    return h("section.card.configuration", { style: `--hue: ${hues[index % hues.length]}` },
      h("div.line", { "data-cause": `columns/${index}/name` }, h("span.swatch"), name,
        index === 0
          ? h("span.chip", { title: "The others are compared with this one." }, "baseline")
          : iconButton("←", "Move this configuration earlier", () => edit(() => configs.splice(index - 1, 0, ...configs.splice(index, 1)), index - 1)),
        h("button.small.copy", {
          type: "button", disabled: full, title: full ? `At most ${most} fit here.` : "Add a configuration like this one.",
          hidden: full, onclick: () => edit(() => configs.splice(index + 1, 0, copy()), index + 1),
        }, "+ Copy"),
        iconButton("×", "Remove this configuration", () => edit(() => configs.splice(index, 1), index), configs.length <= least)),
      settingsEditor(catalog, config.settings, { first: knobs, without, inherited: base, cause: `columns/${index}`, isOpen, owner: config }, edited));
  }

  function draw() {
    cards.style.setProperty("--columns", Math.min(configs.length, 4));
    fill(cards, configs.map(card));
    drawn = new Map(configs.map((config, index) => [config, cards.children[index]]));
  }

  const sharedEditor = settingsEditor(catalog, base, { first: shared, without, cause: "columns/base", owner: value }, () => edit(() => {}));
  draw();
  resolve();
  return [
    ...catalog.failures.map((failure) => h("div.notice.warning", { role: "status" }, failure)),
    h("section.card.shared", { "aria-label": "Settings that all configurations share" }, sharedEditor),
    cards,
  ];
});
