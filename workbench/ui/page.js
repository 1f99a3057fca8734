// Turns clicks, keys and edits into the actions that data attributes name.
import { follow, Tab } from "./kit/address.js";
import { host } from "./kit/host.js";
import { user } from "./kit/memory.js";
import { Panel, panelOf } from "./kit/panel.js";
import { notice } from "./kit/regions.js";

const TYPING_PAUSE_MS = 200;
const SAME_PRESS_MS = 700;
/** The call that waits for typing to pause. @type {{control: Element, timer: number} | undefined} */
let typing;

customElements.define("work-panel", Panel);
customElements.define("work-tab", Tab);

if (user) {
  document.querySelector(".account b")?.append(user);
  document.querySelector(".account")?.removeAttribute("hidden");
}

/** @template {keyof DocumentEventMap} T
 * @param {T} type @param {string} selector @param {(target: any, event: DocumentEventMap[T]) => unknown} handle */
function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const target = event.target instanceof Element && event.target.closest(selector);
    if (target) handle(target, event);
  });
}

/** @param {Element} control */
async function changed(control) {
  const holder = control.closest("[data-change], work-panel");
  const action = holder?.getAttribute("data-change");
  if (action && control.isConnected) await panelOf(control).call(action, control);
}

/** It goes before any later action, whose message it would otherwise clear. */
async function finishTyping() {
  const typed = typing;
  typing = undefined;
  clearTimeout(typed?.timer);
  if (typed) await changed(typed.control);
}

/** What was last pressed, with all that it sent, and when that was answered. */
let lastPress = { sent: "", at: 0 };

/** A second press would queue a second job or cast a second vote. It is ignored while the first is waiting, and
 * for a moment after if nothing has changed. @param {HTMLButtonElement} button @param {HTMLElement} source */
async function press(button, source) {
  const [held, panel] = [button.closest("[data-one-press]") ?? button, panelOf(source)];
  if (held.ariaDisabled === "true") return;
  held.ariaDisabled = "true";
  if (typing) await finishTyping();
  const action = source.dataset.action ?? "";
  const fields = { ...panel.fields(), ...(button.name ? { [button.name]: button.value } : {}) };
  const sent = JSON.stringify([panel.id, action, fields]);
  const isRepeat = sent === lastPress.sent && performance.now() - lastPress.at < SAME_PRESS_MS;
  if (!isRepeat || button.hasAttribute("data-repeats")) {
    await panel.call(action, source.isConnected ? source : panel, fields);
    lastPress = { sent, at: performance.now() };
  }
  held.ariaDisabled = null;
}

// Captured, so that no control sees the second click of a double click, not even one that the first has drawn.
document.addEventListener(
  "click",
  (event) => {
    const button = event.target instanceof Element && event.target.closest("work-panel button:not([data-repeats])");
    if (!button || event.detail < 2) return;
    event.preventDefault();
    event.stopPropagation();
  },
  true,
);
on("click", "button[data-action]", (button) => press(button, button));
on("keydown", "button:not([data-repeats])", (_, event) => {
  if (event.repeat && event.key === "Enter") event.preventDefault();
});
// On a closed menu these keys would choose, and so act, with each press.
on("keydown", "select[data-commands]", (menu, event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || !/^(Arrow|Page|Home|End|\S$)/.test(event.key)) return;
  event.preventDefault();
  menu.showPicker?.();
});
on("keydown", "[data-submits]", (field, { key, ctrlKey, metaKey, repeat }) => {
  const button = panelOf(field).querySelector(`button[data-action="${field.dataset.submits}"]`);
  if (key === "Enter" && (ctrlKey || metaKey) && !repeat && button instanceof HTMLElement) button.click();
});
on("focusout", "details.menu[open]", (menu, { relatedTarget }) => {
  if (relatedTarget instanceof Element && !menu.contains(relatedTarget) && !relatedTarget.contains(menu))
    menu.open = false;
});
on("keydown", "details.menu[open]", (menu, { key }) => {
  if (key !== "Escape") return;
  menu.open = false;
  menu.querySelector("summary").focus();
});
on("click", "[data-presses]", (button) => document.getElementById(button.dataset.presses)?.click());
on("click", "[data-folds]", (button) => {
  button.closest("details").open = false;
  button.closest("details").querySelector("summary").focus();
});
on("click", "body", (_, event) => {
  for (const menu of document.querySelectorAll("details.menu[open]")) {
    menu.toggleAttribute("open", event.composedPath().includes(menu));
  }
});
on("click", 'a[href^="?tab="]', (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  follow(link.getAttribute("href"));
});
on("submit", "work-panel form", (form, event) => {
  event.preventDefault();
  if (form.dataset.action && event.submitter instanceof HTMLButtonElement) press(event.submitter, form);
});
on("change", "work-panel [name]:not(work-panel, [type=search])", (control, { target }) => {
  if (target !== control) return;
  finishTyping();
  changed(control);
});
// A script that sets a hidden field announces it with this event.
on("input", "work-panel input:is([type=search], [type=hidden])", (control) => {
  if (typing?.control === control) clearTimeout(typing?.timer);
  else finishTyping();
  typing = { control, timer: setTimeout(finishTyping, TYPING_PAUSE_MS) };
});
on("change", "input[data-upload]", async (input) => {
  const [panel, file] = [panelOf(input), input.files[0]];
  input.value = "";
  const uploaded = await host.upload(file).catch(() => undefined);
  await finishTyping();
  await panel.settled();
  if (uploaded) return panel.call(input.dataset.upload, panel, { ...panel.fields(), upload: uploaded.path });
  const message = notice(`${file.name} could not be uploaded. Is it too large, or has the server stopped?`, "error");
  message.classList.add("passing");
  panel.prepend(message);
});

// Captured, since the tab bar has its own use for the arrow keys.
document.addEventListener(
  "keydown",
  (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
    if (document.activeElement?.matches("input:not([type=checkbox]), select, textarea")) return;
    const button = document.querySelector(`button[data-keys~="${CSS.escape(event.key)}" i]`);
    if (!(button instanceof HTMLElement && button.offsetParent)) return;
    event.preventDefault();
    event.stopPropagation();
    button.click();
  },
  true,
);

// A panel that follows stops or starts here. Whoever comes back from a terminal may have started a job there.
for (const type of ["visibilitychange", "tabchange", "focus"]) {
  (type === "focus" ? window : document).addEventListener(type, () => {
    for (const panel of document.querySelectorAll("work-panel[follows]")) panelOf(panel).call("open");
  });
}
