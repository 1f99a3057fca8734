// An element with attributes, on... listeners and children. A string child is a text node, never markup.
export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(key, value === true ? "" : value);
  }
  return fill(node, children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return node;
}

export function iconButton(symbol, label, onclick, disabled = false) {
  return h("button.icon", { type: "button", title: label, "aria-label": label, disabled, onclick }, symbol);
}

export const copyOf = (value) => JSON.parse(JSON.stringify(value));
