element.addEventListener("click", ({ target }) => {
  if (target.closest("[data-stop]")) trigger("stop");
  const button = target.closest("[data-token]");
  if (!button) return;
  const { trial, position } = button.closest("[data-trial]").dataset;
  trigger("submit", { trial, position: Number(position), token: Number(button.dataset.token) });
});
