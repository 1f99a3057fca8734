// The ways to fill the form at once.
function menu(kind, label) {
  const select = h("select", {
    "aria-label": label,
    onchange() {
      trigger("select", { kind, value: select.value });
      select.selectedIndex = 0;
    },
  });
  select.offer = (options) => {
    if (JSON.stringify(options) === select.offered) return;
    select.offered = JSON.stringify(options);
    fill(select, h("option", { value: "" }, `${label}…`), options.map(([value, text]) => h("option", { value }, text)));
    select.disabled = options.length === 0;
  };
  select.offer([]);
  return select;
}

const presets = menu("preset", "A preset");
const stored = menu("clone", "A stored experiment");

async function refresh() {
  const found = await server.starts();
  if (!found) return;
  presets.offer(Object.entries(found.presets).map(([name, about]) => [name, `${name}: ${about}`]));
  stored.offer(found.stored);
}

fill(element, h("div.line.origin", { onpointerenter: refresh, onfocusin: refresh },
  h("b", {}, "Start from"), presets, stored,
  h("button.small", {
    type: "button", title: "An experiment file, in YAML or JSON. To paste one, use the box at the foot of this page.",
    onclick: () => document.querySelector("#upload-experiment").click(),
  }, "Open a file…"),
  h("a", { href: "?tab=playground", title: "A button there sends its prompt and columns here." }, "The Playground")));
new ResizeObserver(() => element.offsetWidth && refresh()).observe(element);
