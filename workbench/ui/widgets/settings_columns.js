// Shared settings above one card for each configuration, which inherits them.
drawForm((catalog, value, changed) => {
  const { shared, knobs, without, hues, least, most } = copyOf(props.layout);
  const { base, configs } = value;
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

  function card(config, index) {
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
      settingsEditor(catalog, config.settings, { first: knobs, without, inherited: base }, changed));
  }

  function draw() {
    cards.style.setProperty("--columns", Math.min(configs.length, 4));
    fill(cards, configs.map(card));
  }

  draw();
  return [
    catalog.failures.map((failure) => h("div.notice.warning", { role: "status" }, failure)),
    h("section.card.shared", {}, settingsEditor(catalog, base, { first: shared, without }, () => edit(() => {}))),
    cards,
  ];
});
