// The browser's half of panel.py. The macro `panel` in controls.html says what its attributes mean.
/** @import {Fields, Reply} from "./host.js" */
import { follow, remember } from "./address.js";
import { host } from "./host.js";
import { controlsIn, notice, replace } from "./regions.js";

/** @typedef {{number: number, action: string, source?: Element, stream?: string, outdated?: boolean}} Request */

const SILENCE = { replies: [{ error: "The server did not answer. Is it still running? Its log may say more." }] };

/** @param {Element} element */
export const panelOf = (element) => /** @type {Panel} */ (element.closest("work-panel"));

export class Panel extends HTMLElement {
  #requests = 0;
  /** The newest request of each action. @type {Map<string, Request>} */
  #newest = new Map();
  /** Those without a first reply, and what to show meanwhile. @type {Map<Promise<unknown>, string>} */
  #waiting = new Map();
  /** What each region last got, and from which request. @type {WeakMap<Element, {number: number, html: string}>} */
  #drawn = new WeakMap();
  /** The request that last replaced the whole panel. */
  #view = 0;

  connectedCallback() {
    if (this.parentElement?.closest("work-panel")) this.call("open");
    else this.addEventListener("visit", (event) => this.#visit(/** @type {CustomEvent} */ (event).detail));
  }

  disconnectedCallback() {
    this.#stop();
  }

  /** @param {{params: Fields, back: boolean} | null} address Null after a plain click on the tab. */
  async #visit(address) {
    const keeps = this.hasAttribute("keeps");
    if (address && this.hasAttribute("addressed") && !(keeps && address.back)) {
      this.call("open", this, { ...(keeps && this.fields()), ...address.params });
    } else if (!this.#requests || this.hasAttribute("refreshes")) this.callWhenSettled("open");
  }

  fields() {
    /** @type {Fields} */
    const found = {};
    for (const { name, type, value, checked } of this.#controls()) {
      if (type === "checkbox") found[name] = [found[name], checked && value].filter(Boolean).join(",");
      else if (type !== "radio" || checked) found[name] = value;
    }
    return found;
  }

  #controls() {
    return controlsIn(this).filter((each) => panelOf(each) === this);
  }

  /** @param {string} name */
  #region(name) {
    return [...this.querySelectorAll(`[data-region="${name}"]`)].find((each) => panelOf(each) === this);
  }

  /** Resolves at the first reply.
   * @param {string} action
   * @param {Element} [source] The control that was used. Without one the call is the page's own. */
  async call(action, source, fields = this.fields()) {
    if (this.hasAttribute("follows") && (document.hidden || !this.offsetParent)) return this.#stop();
    const request = { number: ++this.#requests, action, source };
    this.#drop(this.#newest.get(action));
    this.#newest.set(action, request);
    if (source) for (const each of this.querySelectorAll(".passing")) each.remove();
    const replied = new Promise((resolve) => this.#exchange(request, fields, resolve));
    this.#waiting.set(replied, (source ?? this).closest("[data-busy]")?.getAttribute("data-busy") ?? "Working…");
    this.#showWaiting();
    await replied;
    this.#waiting.delete(replied);
    this.#showWaiting();
  }

  /** Its own fields are out of date while a reply is on its way. @param {string} action @param {Fields} [added] */
  async callWhenSettled(action, added) {
    while (this.#waiting.size) await Promise.all(this.#waiting.keys());
    this.#setFields(added);
    await this.call(action, undefined, { ...this.fields(), ...added });
  }

  /** @param {Fields} [fields] */
  #setFields(fields = {}) {
    for (const each of this.#controls()) if (each.name in fields) each.value = fields[each.name];
  }

  /** Stop listening to every action. Jobs go on. */
  #stop() {
    for (const request of this.#newest.values()) this.#drop(request);
  }

  /** @param {Request} [request] */
  #drop(request) {
    if (request?.stream) host.server.close(request.stream);
    if (request) Object.assign(request, { outdated: true, stream: undefined });
  }

  #showWaiting() {
    this.ariaBusy = String(this.#waiting.size > 0);
    this.dataset.working = [...this.#waiting.values()].findLast(Boolean) ?? "";
  }

  /** @param {Request} request @param {Fields} fields @param {(_?: undefined) => void} replied */
  async #exchange(request, fields, replied) {
    const screen = { dark: host.isDark() ? "1" : "", screen_width: this.clientWidth };
    const asked = { panel: this.getAttribute("name"), action: request.action, fields: { ...fields, ...screen } };
    let answer = await host.server.act(asked);
    while (true) {
      request.stream = answer?.stream;
      for (const reply of (answer ?? SILENCE).replies) {
        this.#apply(request, reply);
        replied();
      }
      if (request.outdated) this.#drop(request);
      if (!request.stream) return replied();
      answer = await host.server.more(request.stream);
    }
  }

  /** @param {Request} request @param {Reply} reply */
  #apply(request, reply) {
    const { number, source } = request;
    if (reply.download) Object.assign(document.createElement("a"), { href: reply.download, download: "" }).click();
    if (request.outdated) return;
    const scope = source?.closest("[data-scope]");
    for (const [name, html] of Object.entries(reply.regions ?? {})) this.#fill(request, name, html);
    if (reply.notice) this.#tell(request, scope, notice(reply.notice, "info"));
    if (reply.error) this.#tell(request, scope, notice(reply.error, "error"));
    if (number < this.#view) return;
    if (reply.go) return follow(reply.go, reply.fields);
    this.#setFields(reply.fields);
    if (reply.address && this.offsetParent) {
      // A button that opens or leaves an experiment's page is a step that Back undoes.
      const moves = reply.address.tab && (reply.address.id ?? null) !== new URLSearchParams(location.search).get("id");
      remember(reply.address, Boolean(moves) && source?.tagName === "BUTTON");
    }
    if (reply.then) {
      const [id, action, added] = reply.then;
      const other = document.getElementById(id);
      if (other instanceof Panel) other.callWhenSettled(action, added);
    }
  }

  /** @param {Request} request @param {string} name @param {string} html */
  #fill(request, name, html) {
    const region = this.#region(name);
    if (!region) return;
    const last = this.#drawn.get(region);
    // A slow reply must not land where a later request has drawn.
    if (request.number < Math.max(last?.number ?? 0, this.#view)) return this.#drop(request);
    this.#drawn.set(region, { number: request.number, html });
    if (name === "all") this.#view = request.number;
    else if (html === last?.html) return;
    if (!request.source) this.prepend(...region.querySelectorAll(".passing"));
    replace(region, html, !request.source);
  }

  /** Beside its cause, or else in the region `status`, or else on top.
   * @param {Request} request @param {Element | null | undefined} scope @param {Element} message */
  #tell(request, scope, message) {
    const beside = scope?.isConnected && panelOf(scope) === this ? scope : undefined;
    if (!beside && this.#region("status")) return this.#fill(request, "status", message.outerHTML);
    message.classList.add("passing");
    (beside ?? this).prepend(message);
    message.scrollIntoView({ block: "nearest" });
  }
}
