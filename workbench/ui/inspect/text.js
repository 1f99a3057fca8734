// Clicks and arrow keys choose a token. The choice is marked here, so that the text is not sent again.
/** @param {Element} text @param {number} position */
function choose(text, position) {
  const tokens = text.querySelectorAll(`[data-position="${position}"]`);
  const field = /** @type {HTMLInputElement | null} */ (document.querySelector("#inspect [name=chosen]"));
  if (!tokens.length || !field) return;
  for (const each of text.querySelectorAll(".chosen")) each.classList.remove("chosen");
  for (const each of tokens) each.classList.add("chosen");
  tokens[0].closest("details")?.setAttribute("open", "");
  tokens[0].scrollIntoView({ block: "nearest" });
  field.value = String(position);
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLElement && target.dataset.position)) return;
  const text = target.closest(".tokens");
  if (text) choose(text, Number(target.dataset.position));
});
document.addEventListener("keydown", (event) => {
  const [text, step] = [event.target, { ArrowLeft: -1, ArrowRight: 1 }[event.key]];
  if (!step || !(text instanceof Element && text.matches(".tokens"))) return;
  event.preventDefault();
  const chosen = text.querySelector(".chosen")?.getAttribute("data-position");
  choose(text, chosen ? Number(chosen) + step : 0);
});
