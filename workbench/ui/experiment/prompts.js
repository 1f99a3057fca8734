// The prompts: an editor for typed ones, and a preview of a bundled set or an uploaded file.
import { copyOf, fill, h, iconButton } from "../kit/dom.js";

const SOURCES = { typed: "Typed", set: "Bundled set", file: "From a file" };
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function promptsEditor(offered, prompts, changed) {
  const root = h("div.prompts");
  const unfolded = new Set();

  function edit(change, focus) {
    change();
    changed();
    draw();
    if (focus) [...root.querySelectorAll(focus)].at(-1)?.focus();
  }

  const button = (text, title, change, focus) =>
    h("button.small", { type: "button", title, onclick: () => edit(change, focus) }, text);

  function typed(tag, holder, key, attributes) {
    const control = h(tag, {
      ...attributes,
      oninput() {
        holder[key] = control.value;
        changed();
      },
    });
    control.value = holder[key] ?? "";
    return control;
  }

  function chosen(holder, key, label, choices) {
    return h("select", { "aria-label": label, onchange: (event) => edit(() => (holder[key] = event.target.value)) },
      choices.map((value) => h("option", { value, selected: value === (holder[key] ?? "") }, value || "automatic")));
  }

  function parts(row, number) {
    const list = row.turns ?? row.messages;
    const noun = row.turns ? "turn" : "message";
    const next = () => (row.turns ? "" : { role: list.at(-1).role === "user" ? "assistant" : "user", content: "" });
    return [
      list.map((part, index) => {
        const attributes = { rows: 1, "aria-label": `Prompt ${number}, ${noun} ${index + 1}` };
        return h("div.line", {},
          row.turns ? h("span.name", {}, `turn ${index + 1}`) : chosen(part, "role", "Who speaks", ["system", "user", "assistant"]),
          row.turns ? typed("textarea", list, index, attributes) : typed("textarea", part, "content", attributes),
          iconButton("−", `Remove ${noun} ${index + 1}`, () => edit(() => list.splice(index, 1)), list.length === 1));
      }),
      h("div", {}, button(`+ ${noun}`, null, () => list.push(next()), `[aria-label^="Prompt ${number},"]`)),
    ];
  }

  function promptRow(row, index) {
    const number = index + 1;
    const field = (name, title, control) => h("label.field", { title }, h("span.name", {}, name), control);
    const open = unfolded.has(row);
    const fold = iconButton("⋯", `Expected answer of prompt ${number}`, () => {
      if (!unfolded.delete(row)) unfolded.add(row);
      draw();
    });
    fold.ariaExpanded = open;
    const lines = () => row.text.split("\n").map((text) => ({ ...row, text })).filter(({ text }) => text.trim());
    const split = button("One a line", "Make each line a prompt of its own.", () => prompts.typed.splice(index, 1, ...lines()));
    const offerSplit = () => (split.hidden = !row.text?.trim().includes("\n"));
    offerSplit();
    return h("li.prompt", { oninput: offerSplit }, h("span.name", {}, String(number)),
      h("div.body", {},
        "text" in row
          ? typed("textarea", row, "text", { rows: 1, "aria-label": `Prompt ${number}`, placeholder: "A text to continue, or a question" })
          : parts(row, number),
        open && h("div.answer", {},
          field("expected", "The answer that the output is checked against.", typed("textarea", row, "expected", { rows: 1 })),
          field("check", "How the output is checked.", chosen(row, "check", "check", ["", ...offered.checks])),
          field("columns", "Further values that metrics can read, as JSON.",
            typed("input", row, "columns", { type: "text", placeholder: '{"topic": "sums"}' })))),
      h("div.line", {}, split,
        !open && (row.expected || row.check) && h("span.chip", { title: row.expected }, row.check || "answer") || null, fold,
        iconButton("×", `Remove prompt ${number}`, () => edit(() => prompts.typed.splice(index, 1)))));
  }

  function editor() {
    const add = (text, title, row) => button(text, title, () => prompts.typed.push(row), ".prompt:last-child .body > :first-child:is(textarea), .prompt:last-child .body > :first-child textarea");
    return [
      h("ol", {}, prompts.typed.map(promptRow)),
      h("div.line", {},
        add("+ Prompt", "One text.", { text: "" }),
        add("+ Scripted turns", "User messages in order. Each reply feeds the next turn.", { turns: ["", ""] }),
        add("+ Conversation so far", "Earlier messages, of which the model answers the last.", { messages: [{ role: "user", content: "" }] }),
        prompts.typed.length > 4 && button("Keep the first half", "For a quicker study.", () => prompts.typed.splice(Math.ceil(prompts.typed.length / 2)))),
    ];
  }

  function preview({ name, count, lines, rows }, ...controls) {
    const titles = { text: "Prompt", kind: "Conversation", expected: "Expected", check: "Check", columns: "Other columns" };
    const used = Object.keys(titles).filter((key) => lines.some((line) => line[key]));
    return [
      h("div.line", {}, controls,
        h("span.quiet", {}, `${plural(count, "prompt")} in ${name}${count > lines.length ? `; the first ${lines.length} are shown` : ""}.`),
        rows && button("Edit a copy", "Replace the typed prompts with these.", () => Object.assign(prompts, { source: "typed", typed: copyOf(rows) }))),
      h("div.table.preview", { tabindex: 0 }, h("table", {},
        h("thead", {}, h("tr", {}, used.map((key) => h("th", {}, titles[key])))),
        h("tbody", {}, lines.map((line) => h("tr", {}, used.map((key) => h("td", {}, line[key]))))))),
    ];
  }

  function file() {
    const upload = h("button.small", { type: "button", onclick: () => document.querySelector("#upload-prompts").click() }, "Upload prompts…");
    if (prompts.file) return preview(prompts.file, upload);
    return h("div.line", {}, upload, h("span.quiet", {},
      `${offered.fileTypes.join(", ")}. A table needs a column named prompt or text, and may have expected and check.`));
  }

  function draw() {
    const bundled = () => preview(offered.sets[prompts.set], chosen(prompts, "set", "Prompt set", Object.keys(offered.sets)));
    const scrolled = root.querySelector("ol")?.scrollTop;
    fill(root,
      h("div.line", {}, h("h3", {}, "Prompts"), h("div.switch", { role: "group", "aria-label": "Source of the prompts" },
        Object.entries(SOURCES).map(([source, title]) => h("button", {
          type: "button", "aria-pressed": String(source === prompts.source),
          onclick: () => edit(() => Object.assign(prompts, { source, set: prompts.set ?? Object.keys(offered.sets).at(-1) })),
        }, title)))),
      { typed: editor, set: bundled, file }[prompts.source]());
    root.querySelector("ol")?.scrollTo(0, scrolled);
  }

  draw();
  return root;
}
