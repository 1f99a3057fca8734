// Edits inside an element with data-draft outlive it, and return to the next that is drawn with the same key.
// A control with data-kept-with="name" is kept for as long as that one is: the value that an edit began from.
import { controlsIn, only, read, write } from "./controls.js";
import { forget, keep, recall } from "./memory.js";

/** What the server drew in each. @type {WeakMap<Element, Record<string, string>>} */
const drawn = new WeakMap();

/** @param {Element} draft */
const keyOf = (draft) => `draft/${draft.getAttribute("data-draft")}`;

/** @param {Element} draft @param {Record<string, string>} fields */
function edits(draft, fields) {
  const differs = (/** @type {string} */ name) => name in fields && fields[name] !== drawn.get(draft)?.[name];
  const kept = controlsIn(draft).filter((each) => differs(each.dataset.keptWith ?? each.name));
  return only(fields, (name) => kept.some((each) => each.name === name));
}

/** @param {Element} draft */
function save(draft) {
  const edited = edits(draft, read(controlsIn(draft)));
  if (draft.classList.toggle("edited", Object.keys(edited).length > 0)) keep(keyOf(draft), edited);
  else forget(keyOf(draft));
}

/** @param {Element} region Just drawn. */
export function restoreDrafts(region) {
  for (const draft of region.querySelectorAll("[data-draft]")) {
    drawn.set(draft, read(controlsIn(draft)));
    write(controlsIn(draft), edits(draft, recall(keyOf(draft)) ?? {}));
    save(draft);
  }
}

/** @param {string} key */
export const discardDraft = (key) => forget(`draft/${key}`);

for (const type of ["input", "change", "reset"]) {
  document.addEventListener(type, ({ target }) => {
    const draft = target instanceof Element && target.closest("[data-draft]");
    if (!draft) return;
    if (type === "reset") write(controlsIn(draft), drawn.get(draft) ?? {});
    save(draft);
  });
}
