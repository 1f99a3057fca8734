let inView = false;
let looks = 0;
// A size of nothing means that another tab is open. Scrolling past the list does not stop it.
// A page in the background stops too, which frees one of the browser's six connections to the server.
function look(again) {
  const now = element.offsetWidth > 0 && !document.hidden;
  if (now !== inView || (now && again)) trigger("looked", { in_view: now, number: ++looks });
  inView = now;
}
new ResizeObserver(() => look(false)).observe(element);
document.addEventListener("visibilitychange", () => look(false));
// Whoever comes back from a terminal may have started a job there.
window.addEventListener("focus", () => look(true));
element.addEventListener("click", (event) => {
  const id = event.target.dataset?.cancel;
  if (id) trigger("cancel", { id });
});
