// The address bar is kept such that a reload comes back to the same view, and Back to the last.
/** @import {Fields} from "./host.js" */
import { host } from "./host.js";

/** Where a link or Back is leading, until Gradio shows that tab.
 * @type {{tab: string, params: Fields} | undefined} */
let destination;
/** @type {Element | undefined} */
let inView;
/** @type {Set<Element>} */
const visited = new Set();

/** With `tab`, the parameters replace those in the address, and otherwise they amend them.
 * @param {Fields} params @param {boolean} isStep Whether Back undoes it. */
export function remember(params, isStep) {
  const address = new URLSearchParams(location.search);
  for (const name of [...address.keys()]) if (params.tab && name !== "__theme") address.delete(name);
  for (const [name, value] of Object.entries(params)) {
    if (value) address.set(name, value);
    else address.delete(name);
  }
  history[isStep ? "pushState" : "replaceState"](null, "", address.size ? `?${address}`.replaceAll("%2C", ",") : null);
  sessionStorage.setItem(`address/${address.get("tab")}`, String(address));
}

/** Without a reload, which would lose what is typed. @param {string} link @param {Fields} [carried] */
export function follow(link, carried) {
  remember(Object.fromEntries(new URLSearchParams(link)), true);
  scrollTo(0, 0);
  openAddress(carried);
}

/** @param {Fields} [carried] */
function openAddress(carried) {
  const { tab, __theme, ...params } = Object.fromEntries(new URLSearchParams(location.search));
  destination = { tab: host.tabs.includes(tab) ? tab : host.tabs[0], params: { ...params, ...carried } };
  if (inView?.getAttribute("name") === destination.tab) arrive(inView);
  else host.selectTab(destination.tab);
}

/** @param {Element} element */
function arrive(element) {
  const tab = element.getAttribute("name") ?? "";
  if (destination && destination.tab !== tab) return;
  let detail = destination?.params;
  if (detail) remember({}, false);
  else {
    // A click on a tab leads back to what it last showed, which a reload may have come between.
    const stored = new URLSearchParams(sessionStorage.getItem(`address/${tab}`) ?? "");
    const { __theme, tab: _, ...last } = Object.fromEntries(stored);
    remember({ ...last, tab }, visited.size > 0);
    if (!visited.has(element)) detail = last;
  }
  visited.add(element);
  for (const panel of element.children) panel.dispatchEvent(new CustomEvent("visit", { detail }));
  destination = undefined;
}

// A tab has a size only while it is open, however that came about.
const sizes = new ResizeObserver((entries) => {
  const opened = entries.find(({ target, contentRect }) => contentRect.width > 0 && target !== inView)?.target;
  if (!opened) return;
  inView = opened;
  scrollTo(0, 0);
  document.dispatchEvent(new Event("tabchange"));
  arrive(opened);
});

// Without one, the user may have clicked a tab while the scripts were loading.
if (new URLSearchParams(location.search).has("tab")) openAddress();
addEventListener("popstate", () => openAddress());
export class Tab extends HTMLElement {
  connectedCallback() {
    sizes.observe(this);
  }
}
