// Showing a refusal beside its cause. A cause is a control's name or a data-cause, and may be a path: columns/1/threads.

/** The element for the longest part of the path that has one. @param {Element} panel @param {string} cause */
function nearest(panel, cause) {
  for (const path = cause.split("/"); path.length; path.pop()) {
    const name = CSS.escape(path.join("/"));
    const found = panel.querySelector(`[data-cause="${name}"], [name="${name}"]:not([type=hidden], button)`);
    if (found) return found;
  }
}

/** Returns the control at fault, or else what holds it, if the panel has either.
 * @param {Element} panel @param {string} cause @param {Element} message */
export function placeBeside(panel, cause, message) {
  // An editor draws its folded settings only when they are wanted.
  nearest(panel, cause)?.dispatchEvent(new CustomEvent("blame", { detail: cause }));
  const found = nearest(panel, cause);
  if (!found) return;
  const anchor = found.closest(".field, label") ?? found;
  for (let fold = anchor.closest("details"); fold; fold = fold.parentElement?.closest("details") ?? null) {
    fold.open = true;
  }
  message.classList.add("beside");
  anchor.after(message);
  return (found.matches(".field") && found.querySelector("input, select, textarea")) || found;
}
