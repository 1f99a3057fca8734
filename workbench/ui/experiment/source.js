// The keys of a set, a task or an uploaded file: where the prompts are, and how their fields are read.
import { assign, field, h, numberIn, options, redraw } from "./parts.js";

/** @import {Choice} from "./parts.js" */
/** @typedef {{fields?: [string, string][], type?: {table: boolean, text: boolean}, in_effect?: any}} Offers */

const BODIES = { text: "A text", messages: "A conversation", turns: "Scripted turns" };
const [TEMPLATE, NOTHING, OWN_TASK] = ["\n template", "\n nothing", "\n own"];

/** What the server found in the file. It comes with the preview, and the editor may be drawn before or after. */
customElements.define(
  "source-offers",
  class extends HTMLElement {
    connectedCallback() {
      document.querySelector("#experiment-prompts .source")?.dispatchEvent(new Event("offers"));
    }
  },
);
const offersText = () => document.querySelector("source-offers")?.getAttribute("data-offers") ?? "{}";

const isTemplate = (/** @type {unknown} */ value) => /\{\{|\{%/.test(String(value));
const baseName = (/** @type {string} */ name) => name.split(/[/\\]/).at(-1);

/** @param {any} offered @param {any} prompts @param {"set" | "task" | "file"} kind @param {() => void} changed */
export function sourceEditor(offered, prompts, kind, changed) {
  prompts[kind] ??= {};
  const keys = prompts[kind];
  const root = h("div.source", { onoffers: () => drawnFrom !== offersText() && draw() });
  /** Keys whose template box stays open, though it holds no template yet. */
  const worded = new Set();
  let drawnFrom = "";
  let isOpen = kind === "file";
  /** @type {Offers} */
  let offers = {};
  /** A task gives what the user has not. */
  const inherited = () => (kind === "task" && offers.in_effect) || {};
  const shown = (/** @type {string} */ key) => (key in keys ? keys[key] : inherited()[key]);

  /** @param {() => unknown} change */
  function edit(change) {
    change();
    changed();
    draw();
  }

  /** @param {Choice[]} choices @param {string} chosen @param {(value: string) => unknown} choose */
  function menu(choices, chosen, choose) {
    const all = choices.some(([value]) => value === chosen) ? choices : [...choices, [chosen, chosen]];
    const control = h("select", { onchange: () => edit(() => choose(control.value)) });
    control.append(...options(/** @type {Choice[]} */ (all), chosen));
    return control;
  }

  /** @param {string} tag @param {unknown} value @param {string} placeholder @param {(text: string) => unknown} set */
  function box(tag, value, placeholder, set) {
    const control = h(tag, { type: tag === "input" && "text", placeholder, spellcheck: "false" });
    control.value = value ?? "";
    control.oninput = () => {
      set(control.value);
      changed();
    };
    return control;
  }

  /** @param {string} slot @param {string} what @param {unknown} name @param {string} otherwise @param {() => unknown} [remove] */
  function upload(slot, what, name, otherwise, remove) {
    const isNamed = typeof name === "string";
    const isMissing = isNamed && !(name in prompts.uploads);
    const text = isMissing ? `Upload ${baseName(name)}…` : `Upload ${what}…`;
    const undo = { type: "button", "aria-label": `Remove the file of ${what}`, onclick: () => remove && edit(remove) };
    return h(
      "div.line.upload",
      {},
      h(`button.small${isMissing ? ".wanted" : ""}`, { type: "button", "data-presses": `upload-${slot}` }, text),
      isNamed && !isMissing ? h("b", {}, baseName(name)) : h("span.quiet", {}, isMissing ? "Not here yet." : otherwise),
      isNamed && remove && h("button.icon", undo, "×"),
    );
  }

  /** A menu of the file's fields, and a box for a template over them.
   * @param {string} key @param {string} label @param {string} help @param {Choice[]} first */
  function mapping(key, label, help, first) {
    const value = shown(key);
    const names = (offers.fields ?? []).map(([name]) => name);
    const named = [String(value).toLowerCase(), `column ${value}`].find((name) => names.includes(name));
    const isWorded = worded.has(key) || isTemplate(value);
    const chosen = isWorded ? TEMPLATE : value === null ? NOTHING : (named ?? String(value ?? ""));
    /** @type {Choice[]} */
    const fields = (offers.fields ?? []).map(([name, example]) => [name, `${name}: ${example}`]);
    const control = menu([...first, ...fields, [TEMPLATE, "A template…"]], chosen, (picked) => {
      worded.delete(key);
      if (picked !== TEMPLATE) return assign(keys, key, picked === NOTHING ? null : picked || undefined);
      worded.add(key);
      keys[key] = `{{ ${(named ?? names[0] ?? "text").replace(/[^\p{L}\p{N}]/gu, "_")} }}`;
    });
    const write = (/** @type {string} */ text) => worded.add(key) && assign(keys, key, text);
    const over = `A Jinja template over ${names.slice(0, 12).join(", ")}.`;
    return [
      field(key, label, help, control),
      isWorded && field(key, `${label}: template`, over, box("textarea", value, "", write)),
    ];
  }

  function wording() {
    const bodies = Object.keys(BODIES);
    const body = bodies.find((key) => keys[key] != null) ?? bodies.find((key) => inherited()[key]) ?? "text";
    const usual = offers.fields?.find(([name]) => ["prompt", "text", ...bodies].includes(name))?.[0];
    const has = (/** @type {string} */ wanted) => offers.fields?.some(([name]) => name === wanted);
    const isMapped = shown(body) != null;
    const [text, textBox] = mapping(body, "Prompt", "The field that holds the prompt.", [
      ["", kind === "task" ? "As in the task" : usual ? `By its name, ${usual}` : "Choose a field…"],
    ]);
    const [answer, answerBox] = mapping("expected", "Expected answer", "What the output is checked against.", [
      ["", kind === "task" ? "As in the task" : has("expected") ? "By its name, expected" : "Not chosen"],
      ...(has("expected") ? [] : [/** @type {Choice} */ ([NOTHING, "None: score nothing"])]),
    ]);
    const reads = menu(Object.entries(BODIES), body, (other) => {
      keys[other] = shown(body);
      delete keys[body];
    });
    const holds = field(body, "It holds", "Of a conversation, the model answers the last question, or each.", reads);
    holds.classList.add("holds");
    const checks = [
      ["", kind === "task" ? "As in the task" : has("check") ? "Each record's own" : "answer, if one is expected"],
    ];
    const check = menu(
      [...checks, ...offered.checks.map((/** @type {string} */ name) => [name, name])],
      shown("check") ?? "",
      (name) => assign(keys, "check", name || undefined),
    );
    return [
      text,
      isMapped && holds,
      answer,
      field("check", "Check", "How each output is checked.", check),
      textBox,
      answerBox,
    ];
  }

  function saving() {
    const encodings = [["", "Detect it"], ...offered.encodings.map((/** @type {string} */ name) => [name, name])];
    const named = Array.isArray(keys.header) ? keys.header.join(", ") : null;
    /** @type {Choice[]} */
    const headers = [
      ["", "Column names"],
      ["false", "Data"],
    ];
    const header = menu(headers, named ?? (keys.header === false ? "false" : ""), (value) => {
      for (const key of [...Object.keys(BODIES), "expected"]) if (!isTemplate(keys[key])) delete keys[key];
      assign(keys, "header", value ? false : undefined);
      if (value && !Object.keys(BODIES).some((key) => key in keys)) keys.text = 1;
    });
    const encoding = menu(encodings, keys.encoding ?? "", (name) => assign(keys, "encoding", name || undefined));
    return [
      (offers.type?.table || "header" in keys) &&
        field("header", "First row", "Whether the table has a header.", header),
      (offers.type?.text || keys.encoding) && field("encoding", "Encoding", "How the file's text was saved.", encoding),
    ];
  }

  function examples() {
    const own = () => (keys.shots instanceof Object ? keys.shots : "shots" in keys ? { n: keys.shots || 0 } : {});
    const effective = { ...inherited().shots, ...own() };
    /** @param {string} key @param {unknown} value */
    function set(key, value) {
      keys.shots = own();
      assign(keys.shots, key, value);
      if (!Object.keys(keys.shots).length) delete keys.shots;
    }
    const usual = inherited().shots?.n ?? (Object.keys(own()).length ? 5 : 0);
    const count = box("input", own().n, String(usual), (text) => set("n", numberIn(text)));
    const answer = box("textarea", effective.answer, "The expected answer", (text) => set("answer", text || undefined));
    const from = inherited().shots?.file ? "Or they come from the hub." : "Or they are the first records.";
    return {
      count: field("shots", "Examples", "How many worked examples come before each prompt.", count),
      file: upload("shots", "examples", own().file, from, () => set("file", undefined)),
      answer:
        Number(effective.n ?? usual) > 0 &&
        field("shots.answer", "An example's answer", "A field, or a template.", answer),
    };
  }

  function taking() {
    const key = "sample" in keys ? "sample" : "limit";
    const count = box("input", keys[key], "all", (text) =>
      assign(keys, key, numberIn(text) ?? (key === "sample" ? null : undefined)),
    );
    const which = menu(Object.entries({ limit: "The first ones", sample: "A random sample" }), key, (other) => {
      assign(keys, other, keys[key] ?? (other === "sample" ? null : undefined));
      delete keys[key];
    });
    return [
      field(key, "How many", "How many of the prompts are taken.", count),
      field(key, "Which", "A sample is drawn by the order seed.", which),
    ];
  }

  function task() {
    const isOwn = keys.task && !(keys.task in offered.tasks);
    /** @type {Choice[]} */
    const tasks = Object.entries(offered.tasks).map(([name, { about }]) => [name, `${name}: ${about}`]);
    const all = [["", "Choose a task…"], ...tasks, [OWN_TASK, "A task file of your own…"]];
    const control = menu(/** @type {Choice[]} */ (all), keys.task ?? "", (name) => {
      if (name === OWN_TASK) return document.getElementById("upload-task")?.click();
      for (const key of Object.keys(keys)) if (!["limit", "sample"].includes(key)) delete keys[key];
      assign(keys, "task", name || undefined);
    });
    control.dataset.commands = "";
    const about = offered.tasks[keys.task];
    return {
      menu: field("task", "Task", "It words the prompts, and sets the check and some shared settings.", control),
      credit: about && h("p.quiet", {}, `Data: ${about.source}. Licence: ${about.licence}.`),
      file: isOwn && upload("task", "the task", keys.task, ""),
    };
  }

  /** @param {...any} rows */
  function fold(...rows) {
    const details = h("details", { open: isOpen, ontoggle: () => (isOpen = details.open) });
    details.append(h("summary", {}, "Fields, wording and check"), h("div.fields.mapping", {}, rows));
    return details;
  }

  function draw() {
    drawnFrom = offersText();
    offers = JSON.parse(drawnFrom);
    const shots = examples();
    if (kind === "set") {
      const sets = offered.sets.map((/** @type {string} */ name) => [name, name]);
      const set = menu(sets, keys.set, (name) => assign(keys, "set", name));
      const others = Object.keys(keys).some((key) => !["set", "limit", "sample"].includes(key));
      const first = h("div.fields.taken", {}, field("set", "Prompt set", "All are model-written.", set), taking());
      redraw(root, first, others && fold(wording(), shots.count, shots.answer));
    } else if (kind === "task") {
      const own = task();
      const remote = keys.task in offered.tasks ? "Or the data set comes from the hub." : "";
      const file = upload("file", "prompts", keys.file, remote, () => delete keys.file);
      redraw(
        root,
        h("div.fields.taken", {}, own.menu, keys.task ? [taking(), shots.count] : null),
        keys.task
          ? [h("div.files", {}, own.file, file, shots.file), fold(wording(), saving(), shots.answer), own.credit]
          : null,
      );
    } else {
      const file = upload("file", "prompts", keys.file, `${offered.fileTypes.join(", ")}, gzipped or not.`);
      const rest = [taking(), shots.count, saving(), shots.answer];
      const files = h("div.files", {}, file, keys.file ? shots.file : null);
      redraw(root, files, keys.file ? h("div.fields.mapping", {}, wording(), rest) : null);
    }
  }

  draw();
  return root;
}
