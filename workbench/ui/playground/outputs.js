element.addEventListener("click", ({ target }) => {
  const trial = target.closest("[data-measure]")?.dataset.measure;
  if (trial) trigger("click", { trial: Number(trial) });
});
