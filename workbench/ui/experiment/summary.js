// What the experiment comes to, and the buttons that check and start it.
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const notice = (level, text) => h(`div.notice.${level}`, { role: level === "error" ? "alert" : "status" }, text);
const facts = h("div.facts");
const said = h("div.facts");
let checking = false;
let unfolded = false;
const check = h("button.large", {
  type: "button", title: "Load each model, fit every prompt and time a few steps. Nothing is stored.",
  onclick: () => trigger(checking ? "stop" : "check"),
});
const start = h("button.large.main", {
  type: "button",
  // The second click of a double click would queue the experiment twice.
  onclick: (event) => event.detail < 2 && trigger("submit"),
}, "Start experiment");

function product({ configurations, prompts, turns, seeds, repeats, batched, timed }) {
  const factors = [
    plural(configurations, "configuration"),
    turns > prompts ? `${plural(turns, "turn")} (${plural(prompts, "prompt")})` : plural(prompts, "prompt"),
    plural(seeds, "seed"),
    repeats > 1 && !batched && plural(repeats, "repeat"),
  ];
  return factors.filter(Boolean).join(" × ") + (timed ? ", and a timed sample" : "");
}

function describe(value) {
  const stat = (figure, label, name) => h(`div.stat.${name}`, {}, h("b", {}, figure), h("small", {}, label));
  const unlisted = value.configurations - value.names.length;
  const assumed = `Decoding time if every output runs to max_tokens${value.batched ? ", one at a time; batches are faster" : ""}.`;
  return [
    h("div.stats", {},
      stat(value.trials.toLocaleString("en"), value.trials === 1 ? "trial" : "trials", "trials"),
      stat(value.time ? `about ${value.time}` : checking ? "measuring…" : "not known yet", "estimated time", "time")),
    h("p.quiet", {}, `${product(value)}. ${value.time ? assumed : checking ? "" : "Check measures the pace."}`),
    h("details", { open: unfolded, ontoggle: (event) => (unfolded = event.target.open) },
      h("summary", {}, "The configurations"),
      h("ol", {}, value.names.map((name) => h("li", {}, name)), unlisted > 0 && h("li", {}, `and ${unlisted} more`))),
  ];
}

function outcome({ state, message, warnings }) {
  const passed = "Every configuration passed the check against its model.";
  return [
    notice(state === "failed" ? "error" : "info", state === "passed" ? passed : state === "running" ? `${message}…` : message),
    warnings.map((warning) => notice("warning", warning)),
  ];
}

function show() {
  const value = copyOf(props.value);
  checking = value.check?.state === "running";
  check.textContent = checking ? "Stop check" : "Check";
  if (value.problem) fill(facts, notice("error", value.refused ? `Not started: ${value.problem}` : value.problem));
  else fill(facts, value.trials ? describe(value) : h("p.quiet", {}, "Type a prompt or start from a preset. The trial count and the time then appear here."));
  fill(said, value.started ? notice("info", `Started as experiment ${value.started}.`) : value.check && outcome(value.check));
}

fill(element, h("section.card", {}, facts, h("div.line", {}, check, start), said));
watch("value", show);
show();
