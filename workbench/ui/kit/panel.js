// The browser's half of panel.py. The macro `panel` in controls.html says what its attributes mean.
/** @import {Fields, Reply} from "./host.js" */
import { follow, remember } from "./address.js";
import { pause, probe, reconnected } from "./connection.js";
import { controlsIn, read, write } from "./controls.js";
import { discardDraft } from "./drafts.js";
import { host } from "./host.js";
import { keep, recall, user } from "./memory.js";
import { placeBeside } from "./refusals.js";
import { notice, replace } from "./regions.js";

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
  /** For each field that the user changed, how many requests had been made by then. @type {Map<string, number>} */
  #edits = new Map();

  constructor() {
    super();
    this.addEventListener("visit", (event) => this.#visit(/** @type {CustomEvent} */ (event).detail));
    for (const type of ["input", "change"]) {
      this.addEventListener(type, ({ target }) => {
        if (target instanceof Element && panelOf(target) === this) this.#edited(target.getAttribute("name"));
      });
    }
  }

  connectedCallback() {
    if (this.parentElement?.closest("work-panel")) this.call("open");
  }

  disconnectedCallback() {
    this.#stop();
  }

  /** @param {Fields | null} address Null after a plain click on the tab. */
  async #visit(address) {
    const params = this.hasAttribute("addressed") ? address : null;
    this.#clear(".passing");
    if (this.hasAttribute("keeps")) {
      // Used once: a reload or Back would otherwise load a preset over what has been typed since.
      if (params) remember({ tab: this.closest("work-tab")?.getAttribute("name") ?? "" }, false);
      if (!this.#view) return this.#restore(params ?? {});
      if (params) return this.call("open", this, { ...this.fields(), ...params });
    } else if (params) return this.call("open", this, params);
    if (!this.#requests || this.hasAttribute("refreshes")) this.callWhenSettled("open");
  }

  /** Neither a bad link nor what an older version kept may leave the tab empty. @param {Fields} params */
  async #restore(params) {
    const kept = recall(`panel/${this.getAttribute("name")}`);
    const restored = kept ? { ...kept, restored: "1" } : {};
    for (const fields of [{ ...restored, ...params }, restored, {}]) {
      const answered = await this.call("open", undefined, fields);
      if (this.#view || !answered) return;
    }
  }

  /** @param {string | null} name */
  #edited(name) {
    if (name) this.#edits.set(name, this.#requests);
    this.#keep();
  }

  #keep() {
    if (this.hasAttribute("keeps") && this.#view) keep(`panel/${this.getAttribute("name")}`, this.fields());
  }

  fields() {
    return read(this.#controls());
  }

  #controls() {
    return controlsIn(this).filter((each) => panelOf(each) === this);
  }

  /** @param {string} name */
  #region(name) {
    return [...this.querySelectorAll(`[data-region="${name}"]`)].find((each) => panelOf(each) === this);
  }

  /** Resolves at the first reply, to whether there was one and the request is still wanted.
   * @param {string} action
   * @param {Element} [source] The control that was used. Without one the call is the page's own. */
  async call(action, source, fields = this.fields()) {
    if (this.hasAttribute("follows") && (document.hidden || !this.offsetParent)) return this.#stop();
    /** @type {Request} */
    const request = { number: ++this.#requests, action, source };
    this.#drop(this.#newest.get(action));
    this.#newest.set(action, request);
    if (source) this.#clear(".passing");
    const replied = new Promise((resolve) => this.#exchange(request, fields, resolve));
    this.#waiting.set(replied, (source ?? this).closest("[data-busy]")?.getAttribute("data-busy") ?? "Working…");
    this.#showWaiting();
    const answered = await replied;
    this.#waiting.delete(replied);
    this.#showWaiting();
    return answered && !request.outdated;
  }

  /** Its own fields are out of date while a reply is on its way. */
  async settled() {
    while (this.#waiting.size) await Promise.all(this.#waiting.keys());
  }

  /** @param {string} action @param {Fields} [added] */
  async callWhenSettled(action, added) {
    await this.settled();
    write(this.#controls(), added ?? {});
    await this.call(action, undefined, { ...this.fields(), ...added });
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

  /** @param {string} notices */
  #clear(notices) {
    for (const each of this.querySelectorAll(notices)) each.remove();
  }

  #showWaiting() {
    this.ariaBusy = String(this.#waiting.size > 0);
    this.dataset.working = [...this.#waiting.values()].findLast(Boolean) ?? "";
  }

  /** @param {Request} request @param {Fields} fields @param {(answered: boolean) => void} replied */
  async #exchange(request, fields, replied) {
    const page = { dark: host.isDark() ? "1" : "", screen_width: this.clientWidth, page_user: user };
    const asked = { panel: this.getAttribute("name"), action: request.action, fields: { ...fields, ...page } };
    let answer = await host.server.act(asked);
    while (true) {
      const isCut = Boolean(request.stream) && (!answer || answer.lost);
      request.stream = answer?.stream;
      if (!answer) probe();
      for (const reply of (answer ?? SILENCE).replies) {
        this.#apply(request, reply);
        replied(Boolean(answer));
      }
      if (isCut) this.#resume();
      if (answer?.pause_ms) await pause(answer.pause_ms);
      if (request.outdated) this.#drop(request);
      if (!request.stream) return replied(Boolean(answer));
      answer = await host.server.more(request.stream);
    }
  }

  /** After a restart of the server, or a sleep of this machine. */
  async #resume() {
    if (!this.hasAttribute("keeps") && !this.hasAttribute("follows")) return;
    await reconnected();
    if (this.isConnected) this.call("open", this);
  }

  /** @param {Request} request @param {Reply} reply */
  #apply(request, reply) {
    const { number, source } = request;
    if (reply.download) Object.assign(document.createElement("a"), { href: reply.download, download: "" }).click();
    if (reply.discard) discardDraft(reply.discard);
    if (request.outdated) return;
    const scope = source?.closest("[data-scope]");
    for (const [name, html] of Object.entries(reply.regions ?? {})) this.#fill(request, name, html);
    if (reply.notice || reply.error) this.#clear(reply.error ? ".passing" : ".passing.info");
    if (reply.notice) this.#tell(request, scope, notice(reply.notice, "info"));
    if (reply.error) this.#tell(request, scope, notice(reply.error, "error"), reply.cause);
    if (number < this.#view) return;
    if (reply.show) this.#region(reply.show)?.scrollIntoView({ block: "nearest" });
    if (reply.go) return follow(reply.go, reply.fields);
    write(this.#controls(), reply.fields ?? {});
    this.#keep();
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
    const editedSince = (/** @type {HTMLInputElement} */ each, number = 0) =>
      (this.#edits.get(each.name) ?? -1) >= number;
    if (name === "all") this.#view = request.number;
    else if (html === last?.html && !controlsIn(region).some((each) => editedSince(each, last.number))) return;
    if (!request.source) this.prepend(...region.querySelectorAll(".passing"));
    // The reply knows nothing of an edit that was made after its request.
    replace(region, html, (each) => editedSince(each, request.number));
  }

  /** Beside its cause, or else in the scope of the control that was used, or in the region `status`, or on top.
   * @param {Request} request @param {Element | null | undefined} scope @param {Element} message
   * @param {string} [cause] */
  #tell(request, scope, message, cause) {
    const wasPressed = Boolean(request.source?.matches("button, form"));
    const [blamed, status] = [cause && placeBeside(this, cause, message), this.#region("status")];
    message.classList.add("passing");
    if (blamed) {
      if (wasPressed && blamed instanceof HTMLElement) blamed.focus({ preventScroll: true });
    } else if (scope?.isConnected && panelOf(scope) === this) scope.prepend(message);
    else if (status) {
      this.#fill(request, "status", "");
      if (!request.outdated) status.replaceChildren(message);
    } else this.prepend(message);
    if (request.source && (wasPressed || !blamed)) message.scrollIntoView({ block: "nearest" });
  }
}
