// The prompts: an editor for typed ones, and the choice of another source.
import { h, iconButton } from "../kit/dom.js";
import { redraw } from "./parts.js";
import { sourceEditor } from "./source.js";

const SOURCES = { typed: "Typed", set: "Bundled set", task: "Published task", file: "From a file" };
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
      h("div.body", {}, h("div.body", { "data-cause": `prompts/${number}` },
        "text" in row
          ? typed("textarea", row, "text", { rows: 1, "aria-label": `Prompt ${number}`, placeholder: "A text to continue, or a question" })
          : row.tokens ? h("span.quiet", {}, `Token ids: ${row.tokens.join(" ")}`) : parts(row, number),
        open && h("div.answer", {},
          field("Expected answer", "The answer that the output is checked against.", typed("textarea", row, "expected", { rows: 1 })),
          field("Check", "How the output is checked.", chosen(row, "check", `Check of prompt ${number}`, ["", ...offered.checks])),
          field("Columns", "Further values that metrics can read, as JSON.",
            typed("input", row, "columns", { type: "text", placeholder: '{"topic": "sums"}' }))))),
      h("div.line", {}, split,
        row.shots ? h("span.chip", {}, plural(row.shots.length, "example")) : null,
        !open && (row.expected || row.check) && h("span.chip", { title: row.expected }, row.check || "answer") || null, fold,
        iconButton("×", `Remove prompt ${number}`, () => edit(() => prompts.typed.splice(index, 1)))));
  }

  function editor() {
    const add = (text, title, row) => button(text, title, () => prompts.typed.push(row), ".prompt:last-child .body .body > :first-child:is(textarea), .prompt:last-child .body .body > :first-child textarea");
    return [
      h("ol", {}, prompts.typed.map(promptRow)),
      h("div.line.adding", {},
        add("+ Prompt", "One text.", { text: "" }),
        add("+ Scripted turns", "User messages in order. Each reply feeds the next turn.", { turns: ["", ""] }),
        add("+ Conversation so far", "Earlier messages, of which the model answers the last.", { messages: [{ role: "user", content: "" }] }),
        prompts.typed.length > 4 && button("Keep the first half", "For a quicker study.", () => prompts.typed.splice(Math.ceil(prompts.typed.length / 2)))),
    ];
  }

  function examples() {
    const shots = prompts.examples[prompts.source];
    return shots && h("div.line", {},
      h("span.quiet", {}, `Each prompt comes after ${plural(shots.length, "worked example")}.`),
      button("Remove the examples", null, () => delete prompts.examples[prompts.source]));
  }

  function choose(source) {
    prompts.source = source;
    if (source === "set") prompts.set ??= { set: offered.sets.at(-1) };
  }

  function draw() {
    const scrolled = root.querySelector("ol")?.scrollTop;
    redraw(root,
      h("div.line.sources", { "data-cause": "prompts" }, h("h3", {}, "Prompts"), h("div.switch", { role: "group", "aria-label": "Source of the prompts" },
        Object.entries(SOURCES).map(([source, title]) => h("button", {
          type: "button", "aria-pressed": String(source === prompts.source), onclick: () => edit(() => choose(source)),
        }, title)))),
      prompts.source === "typed" ? editor() : sourceEditor(offered, prompts, prompts.source, changed),
      examples());
    root.querySelector("ol")?.scrollTo(0, scrolled);
  }

  draw();
  return root;
}
