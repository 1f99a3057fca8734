// Follows links to other tabs without a reload, which would lose what is typed in this one,
// and keeps the address bar such that a reload comes back to the same tab, and Back to the last.
function remember(address) {
  const params = new URLSearchParams(address);
  const theme = new URLSearchParams(location.search).get("__theme");
  if (theme) params.set("__theme", theme);
  history.pushState(null, "", `?${params}`);
}

document.addEventListener("click", (event) => {
  const tab = event.target.closest?.("#tabs > .tab-wrapper [data-tab-id]")?.dataset.tabId;
  if (tab && tab !== new URLSearchParams(location.search).get("tab")) remember({ tab });

  const address = event.target.closest?.('a[href^="?tab="]')?.getAttribute("href");
  if (!address || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  remember(address);
  trigger("click", { address });
}, true);


window.addEventListener("popstate", () => {
  const tab = new URLSearchParams(location.search).get("tab") ?? "playground";
  // Loading a preset or a clone once more would overwrite what has been typed since.
  trigger("click", { address: ["playground", "experiment"].includes(tab) ? `?tab=${tab}` : location.search });
});
