// The browser's half of panel.py. Gradio provides element, props, server, trigger and watch.
const desk = element.querySelector(".desk");
const SEARCH_DELAY_MS = 250;
const newest = { actions: {}, regions: {} };
const busy = new Map();
let requests = 0;
let answered;

const shown = () => desk.offsetParent !== null;

function fields() {
  const found = {};
  for (const { name, type, value, checked } of desk.querySelectorAll("input[name], select[name], textarea[name]")) {
    if (type === "checkbox") found[name] = [found[name], checked && value].filter(Boolean).join(",");
    else if (type !== "radio" || checked) found[name] = value;
  }
  return found;
}

function tell(scope, text, level) {
  if (!text) return;
  const notice = document.createElement("div");
  notice.className = `notice passing ${level}`;
  notice.role = level === "error" ? "alert" : "status";
  notice.textContent = text;
  (scope?.isConnected ? scope : desk).prepend(notice);
  notice.scrollIntoView({ block: "nearest" });
}

function clearNotices() {
  desk.querySelectorAll(".passing").forEach((notice) => notice.remove());
}

function mark(request, text) {
  if (text) busy.set(request, text);
  else busy.delete(request);
  desk.ariaBusy = busy.size > 0;
  desk.dataset.working = [...busy.values()].at(-1) ?? "";
}

function replace(region, html, keepsTyped) {
  const typed = [...region.querySelectorAll("form :is(input, textarea)")].filter((each) => each.value !== each.defaultValue);
  const focused = region.contains(document.activeElement) && document.activeElement;
  const unfolded = [...region.querySelectorAll("details[data-fold][open]")].map((each) => each.dataset.fold);
  for (const plot of region.querySelectorAll(".js-plotly-plot")) window.chartLibrary?.then((it) => it.purge(plot));
  if (keepsTyped) desk.prepend(...region.querySelectorAll(".passing"));
  region.innerHTML = html;
  for (const each of region.querySelectorAll("details[data-fold]")) each.open ||= unfolded.includes(each.dataset.fold);
  for (const { name, value } of keepsTyped ? typed : []) Object.assign(region.querySelector(`[name="${name}"]`) ?? {}, { value });
  if (focused?.name && focused.tagName !== "BUTTON") {
    const alike = [...region.querySelectorAll(`[name="${focused.name}"]`)];
    (alike.find((each) => each.value === focused.value) ?? alike[0])?.focus({ preventScroll: true });
  }
  region.querySelectorAll("[data-figure]").forEach(draw);
}

async function draw(plot) {
  window.chartLibrary ??= new Promise((resolve, reject) => {
    const script = Object.assign(document.createElement("script"), { src: props.plotly });
    script.onload = () => resolve(window.Plotly);
    script.onerror = () => reject((window.chartLibrary = undefined));
    document.head.append(script);
  });
  const figure = JSON.parse(plot.dataset.figure);
  delete plot.dataset.figure;
  const library = await window.chartLibrary.catch(() => tell(plot.parentNode, "The chart library did not load.", "error"));
  if (!library || !plot.isConnected) return;
  plot.replaceChildren();
  library.newPlot(plot, figure);
}

// `source` is the control that was used. Without one the call is the page's own, and clears no notice.
async function call(action, source, given = fields()) {
  const request = (newest.actions[action] = ++requests);
  const scope = source?.closest("[data-scope]");
  if (source) clearNotices();
  mark(request, source?.closest("[data-busy]")?.dataset.busy ?? "Working…");
  const screen = { dark: document.body.classList.contains("dark") ? "1" : "", screen_width: desk.clientWidth };
  const answer = server.act({ action, fields: { ...given, ...screen } });
  answered = Promise.all([answered, answer]).then(() => {});
  const reply = (await answer) ?? {
    error: "The server did not answer. Is it still running? Its log may say more.",
  };
  mark(request);
  if (reply.download) Object.assign(document.createElement("a"), { href: reply.download, download: "" }).click();
  if (newest.actions[action] !== request) return;
  for (const [name, html] of Object.entries(reply.regions ?? {})) {
    const region = desk.querySelector(`[data-region="${name}"]`);
    // A slow reply must not land in a view that was opened after it was asked for.
    if (!region || request < Math.max(newest.regions[name] ?? 0, newest.regions.all ?? 0)) continue;
    newest.regions[name] = request;
    replace(region, html, !source);
  }
  tell(scope, reply.notice, "info");
  tell(scope, reply.error, "error");
  if (request < (newest.regions.all ?? 0)) return;
  if (reply.address && shown()) remember(reply.address, source?.tagName === "BUTTON");
  if (reply.active && source) trigger("submit");
  if (reply.go) follow(reply.go);
}

// The page's script follows a link that is in the document.
function follow(href) {
  const link = desk.appendChild(Object.assign(document.createElement("a"), { href }));
  link.click();
  link.remove();
}

// A button that opens or leaves an experiment's page is a step that Back undoes.
function remember(parameters, pressed) {
  const address = new URLSearchParams(location.search);
  const isStep = pressed && parameters.tab && (parameters.id ?? null) !== address.get("id");
  const tab = parameters.tab ?? address.get("tab");
  for (const name of [...address.keys()]) if (parameters.tab && name !== "__theme") address.delete(name);
  for (const [name, value] of Object.entries({ tab, ...parameters })) {
    if (value) address.set(name, value);
    else address.delete(name);
  }
  history[isStep ? "pushState" : "replaceState"](history.state, "", `?${address}`.replaceAll("%2C", ","));
}

// A button that is waiting ignores a second press, which would queue a second job or cast a second vote.
async function press(button, source) {
  const held = button.closest("[data-one-press]") ?? button;
  if (held.ariaDisabled === "true") return;
  held.ariaDisabled = "true";
  await call(source.dataset.action, source, { ...fields(), ...(button.name && { [button.name]: button.value }) });
  held.ariaDisabled = null;
}

desk.addEventListener("click", (event) => {
  const button = event.target.closest("button[data-action]");
  if (button) press(button, button);
  // Gradio's own upload button does the uploading.
  document.getElementById(event.target.dataset.presses)?.click();
  event.target.closest("[data-folds]")?.closest("details").removeAttribute("open");
});
desk.addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target.dataset.action) press(event.submitter, event.target);
});
desk.addEventListener("change", ({ target }) => {
  const action = target.closest("[data-change]")?.dataset.change;
  if (action && target.type !== "search") call(action, target);
});
let typing;
desk.addEventListener("input", ({ target }) => {
  if (target.type !== "search") return;
  clearTimeout(typing);
  typing = setTimeout(() => call(target.closest("[data-change]").dataset.change, target), SEARCH_DELAY_MS);
});
document.addEventListener("click", ({ target }) => {
  for (const menu of desk.querySelectorAll("details.menu[open]")) menu.open = menu.contains(target);
}, true);
document.addEventListener("keydown", (event) => {
  const modified = event.ctrlKey || event.metaKey || event.altKey || event.repeat;
  if (modified || !shown() || event.target.matches("input:not([type=checkbox]), select, textarea")) return;
  const button = [...desk.querySelectorAll("[data-keys]")].find((each) => each.dataset.keys.toLowerCase().split(" ").includes(event.key.toLowerCase()));
  if (!button) return;
  event.preventDefault();
  event.stopPropagation();
  button.click();
}, true);

async function open() {
  const value = props.value;
  // Gradio also selects a tab just before a link opens it, and then the link's parameters are on their way.
  const { tab, __theme, ...parameters } = Object.fromEntries(new URLSearchParams(location.search));
  if (!value || (value.tab && value.tab === tab && Object.keys(parameters).length)) return;
  if (value.fields) await call("open", desk, value.fields);
  else {
    // Its own fields are out of date while a reply is on its way.
    while (busy.size) await answered;
    await call("open", requests ? undefined : desk);
  }
  if (value.notice || value.error) clearNotices();
  tell(desk, value.notice, "info");
  tell(desk, value.error, "error");
}
watch("value", open);
open();
