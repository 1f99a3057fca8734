// The equivalent file. It follows the form, except while it holds edits that were not loaded yet.
let edited = false;
let last = {};
const problem = h("div.notice.error", { role: "alert", hidden: true });
const text = h("textarea", {
  rows: 8, spellcheck: "false", "aria-label": "Experiment file", oninput: () => mark(true),
  placeholder: "The file appears here once the form has a prompt. You can also paste one, in YAML or JSON.",
});
const action = (name, onclick) => h("button.small", { type: "button", onclick }, name);
const load = action("Load this text", () => trigger("submit", { text: text.value }));
const discard = action("Discard my edits", () => {
  mark(false);
  problem.hidden = true;
  text.value = props.value.text;
});
const download = action("Download", () => trigger("download"));

function mark(now) {
  edited = now;
  load.hidden = discard.hidden = !edited;
  download.hidden = edited;
}

function save({ name, text: content }) {
  const address = URL.createObjectURL(new Blob([content], { type: "application/yaml" }));
  h("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}

function show() {
  const value = copyOf(props.value);
  if (value.loaded && value.loaded !== last.loaded) mark(false);
  if (!edited) text.value = value.text;
  fill(problem, value.problem).hidden = !value.problem;
  if (value.download && value.at !== last.at) save(value.download);
  last = value;
}

fill(element, h("section.card", {},
  h("div.line", {},
    h("h3", {}, "Experiment file ", h("span.quiet", {}, "The same experiment, for ", h("code", {}, "workbench run"), ". Edit or paste to load one.")),
    load, discard, download),
  problem, text));
mark(false);
watch("value", show);
show();
