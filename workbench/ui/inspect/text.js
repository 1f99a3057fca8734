// Clicks and arrow keys choose a token. The choice is marked here, so that the text is not sent again.
function choose(position) {
  const tokens = element.querySelectorAll(`[data-position="${position}"]`);
  if (!tokens.length) return;
  for (const each of element.querySelectorAll(".chosen")) each.classList.remove("chosen");
  for (const each of tokens) each.classList.add("chosen");
  tokens[0].scrollIntoView({ block: "nearest" });
  trigger("select", { trial: tokens[0].closest("[data-trial]").dataset.trial, position });
}

element.addEventListener("click", ({ target }) => {
  if (target.dataset.position) choose(Number(target.dataset.position));
});
element.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!step || !event.target.matches(".tokens")) return;
  event.preventDefault();
  const chosen = element.querySelector(".chosen");
  choose(chosen ? Number(chosen.dataset.position) + step : 0);
});

// A branch opens another trial without a link, and a reload should come back to that one.
watch("value", () => {
  const trial = element.querySelector("[data-trial]")?.dataset.trial;
  const address = new URLSearchParams(location.search);
  if (!trial || address.get("tab") !== "inspect") return;
  address.set("trial", trial);
  history.replaceState(null, "", `?${address}`);
});
