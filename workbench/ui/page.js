// Follows links to other tabs without a reload, which would lose what is typed in this one.
document.addEventListener("click", (event) => {
  const link = event.target.closest?.('a[href^="?tab="]');
  const address = document.querySelector("#address textarea, #address input");
  if (!link || !address || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  // The stamp makes a second click on one link a change too.
  address.value = `${link.getAttribute("href")}&at=${Date.now()}`;
  address.dispatchEvent(new Event("input", { bubbles: true }));
}, true);
