let inView = false;
// A size of nothing means that another tab is open. Scrolling past the list does not stop it.
new ResizeObserver(() => {
  const now = element.offsetWidth > 0;
  if (now !== inView) trigger(now ? "shown" : "hidden");
  inView = now;
}).observe(element);
// Whoever comes back from a terminal may have started a job there.
window.addEventListener("focus", () => inView && trigger("shown"));
element.addEventListener("click", (event) => {
  const id = event.target.dataset?.cancel;
  if (id) trigger("cancel", { id });
});
