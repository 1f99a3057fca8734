// Shared settings above one card for each configuration, which inherits them.
import { copyOf, fill, h, iconButton } from "../kit/dom.js";
import { settingsEditor } from "./editor.js";
import { defineEditor } from "./element.js";
import { sameValue } from "./fields.js";

defineEditor("columns", (catalog, { base, configs }, changed, { shared, knobs, without, hues, least, most }) => {
  const cards = h("div.columns");

  function edit(change) {
    change();
    changed();
    draw();
  }

  function copied(config) {
    const stem = config.name.replace(/ \d+$/, "");
    let number = 2;
    while (configs.some((each) => each.name === `${stem} ${number}`)) number += 1;
    return { name: `${stem} ${number}`, settings: copyOf(config.settings) };
  }

  // The names that say what a configuration's chain is, the best first.
  function namesOf(config) {
    const given = config.settings.samplers ?? base.samplers ?? catalog.fields.samplers.default;
    const types = (chain) => [chain].flat().map((stage) => stage.type ?? stage);
    const own = types(catalog.chains[given] ?? given);
    const named = Object.keys(catalog.chains).filter((name) => sameValue(types(catalog.chains[name]), own));
    const filters = own.length > 1 && ["greedy", "sample"].includes(own.at(-1)) ? own.slice(0, -1) : own;
    return [...named, filters.join(" + ")];
  }

  function card(config, index) {
    let described = namesOf(config);
    // A name that only described the chain follows it, or a column called greedy could be sampling.
    function edited() {
      const [before, stem] = [described, config.name.toLowerCase().replace(/ \d+$/, "")];
      described = namesOf(config);
      if (before.includes(stem) && !described.includes(stem)) {
        const taken = configs.some((each) => each.name === described[0]);
        name.value = config.name = taken ? copied({ name: described[0], settings: {} }).name : described[0];
      }
      changed();
    }
    const name = h("input.title", {
      type: "text", value: config.name, "aria-label": "Name of the configuration", spellcheck: "false",
      oninput() {
        config.name = name.value;
        changed();
      },
    });
    const full = configs.length >= most;
    return h("section.card.configuration", { style: `--hue: ${hues[index % hues.length]}` },
      h("div.line", {}, h("span.swatch"), name,
        index === 0
          ? h("span.chip", { title: "The others are compared with this one." }, "baseline")
          : iconButton("←", "Move earlier", () => edit(() => configs.splice(index - 1, 0, ...configs.splice(index, 1)))),
        h("button.small", {
          type: "button", disabled: full, title: full ? `At most ${most} fit here.` : "Add a configuration like this one.",
          onclick: () => edit(() => configs.splice(index + 1, 0, copied(config))),
        }, "+ Copy"),
        iconButton("×", "Remove this configuration", () => edit(() => configs.splice(index, 1)), configs.length <= least)),
      settingsEditor(catalog, config.settings, { first: knobs, without, inherited: base }, edited));
  }

  function draw() {
    cards.style.setProperty("--columns", Math.min(configs.length, 4));
    fill(cards, configs.map(card));
  }

  draw();
  return [
    ...catalog.failures.map((failure) => h("div.notice.warning", { role: "status" }, failure)),
    h("section.card.shared", {}, settingsEditor(catalog, base, { first: shared, without }, () => edit(() => {}))),
    cards,
  ];
});
