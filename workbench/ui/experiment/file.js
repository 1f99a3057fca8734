// The file's box follows the form until it is edited, as a textarea follows its default. Its buttons say which.
for (const type of ["input", "reset"]) {
  document.addEventListener(type, ({ target }) => {
    const box = target instanceof Element ? target.closest("#experiment-file") : null;
    box?.classList.toggle("edited", type === "input");
    if (type === "reset") box?.querySelector(".passing")?.remove();
  });
}
