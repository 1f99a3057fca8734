// The editor of one mapping of overrides, which it changes in place.
import { fill, h, iconButton } from "../kit/dom.js";
import { chainEditor } from "./chain.js";
import { openclLoaded } from "./element.js";
import { fieldRow, sameValue } from "./fields.js";
import { methodEditor, methodOf } from "./method.js";
import { phrase } from "./names.js";

// `first` are in view and the rest folded away. `inherited` holds what applies where nothing is overridden.
// `owner` keeps, as `pasted`, the settings that came with another tool's preset, which the next preset replaces.
// `cause` is the path by which a refusal finds it. The element has `showResolved`, for what automatic values come to.
export function settingsEditor(catalog, settings, { first, without, inherited = {}, cause, isOpen, owner }, changed) {
  const base = (name) => (name in inherited ? inherited[name] : catalog.fields[name].default);
  const effective = (name) => (name in settings ? settings[name] : base(name));
  const dependants = (knob) => Object.keys(catalog.revealedBy).filter((name) => catalog.revealedBy[name][0] === knob);
  const applies = (name) => catalog.revealedBy[name][1].includes(effective(catalog.revealedBy[name][0]));
  const leading = first.flatMap((name) => [name, ...dependants(name)]);
  const isFolded = (name) => !leading.includes(name) && !without.includes(name) && name in catalog.fields;
  const rows = {};
  const knobs = h("div.fields.knobs");
  const summary = h("summary");
  const folded = h("div.folded");
  const others = h("div.others");
  let opencl = null;
  let resolved = {};

  function set(name, value) {
    if (value === undefined) delete settings[name];
    else settings[name] = value;
    for (const dependant of dependants(name).filter((each) => !applies(each))) {
      if (base(dependant) == null) delete settings[dependant];
      else settings[dependant] = null;
      redraw(dependant);
    }
    mark();
    changed();
  }

  function setOthers(others) {
    const before = owner.pasted ?? {};
    for (const [name, value] of Object.entries(before)) if (sameValue(settings[name], value)) delete settings[name];
    Object.assign(settings, others);
    owner.pasted = others;
    Object.keys({ ...before, ...others }).forEach(redraw);
  }

  function described(name) {
    const field = catalog.fields[name];
    if (name === "rope_device" && opencl?.devices.length) {
      return { ...field, kind: "choice", choices: [null, ...opencl.devices] };
    }
    if (name !== "rope" || !opencl || opencl.devices.length) return field;
    return { ...field, describe: (each) => (opencl.backends.includes(each) ? `${each} (unavailable)` : each) };
  }

  function row(name) {
    const read = (value) => (name === "method" ? methodOf(value) : value);
    const setWhole = (value) => set(name, sameValue(read(value), read(base(name))) ? undefined : value);
    const searches = () => effective("beam_width") > 1;
    if (name === "samplers") rows[name] = chainEditor(catalog, effective(name), setWhole, setOthers, searches);
    else if (name === "method") rows[name] = methodEditor(catalog, effective(name), setWhole);
    else rows[name] = fieldRow(name, described(name), settings[name], base(name), (value) => set(name, value));
    rows[name].dataset.cause = `${cause}/${name}`;
    return rows[name];
  }

  function redraw(name) {
    rows[name]?.replaceWith(row(name));
  }

  function mark() {
    for (const [name, each] of Object.entries(rows)) {
      each.classList.toggle("changed", name in settings);
      each.showResolved?.(resolved[name]);
      if (name in catalog.revealedBy && leading.includes(name)) each.hidden = !applies(name) && settings[name] == null;
    }
    const changes = Object.keys(settings).filter(isFolded).map((name) => phrase(catalog.fields[name], settings[name], ": "));
    fill(summary, "More settings ", changes.length > 0 && h("span.changes", {}, changes.join(", ")));
    const unlisted = Object.keys(settings).filter((name) => !(name in catalog.fields) || without.includes(name));
    fill(others,
      opencl?.devices.length === 0 && first.includes("rope") && opencl.backends.includes(effective("rope")) && h("p.quiet", {}, opencl.hint),
      unlisted.map((name) => h("span.chip", {}, `${name} = ${JSON.stringify(settings[name])}`,
        iconButton("×", `Remove ${name}`, () => set(name, undefined)))));
  }

  function unfold() {
    if (folded.children.length) return;
    fill(folded, Object.entries(catalog.groups).map(([title, names]) =>
      names.some(isFolded) && [h("h4", {}, title), h("div.fields", {}, names.filter(isFolded).map(row))]));
    mark();
  }

  fill(knobs, leading.map(row));
  mark();
  openclLoaded.then((found) => {
    opencl = found;
    if (!found.devices.length) redraw("rope");
    redraw("rope_device");
    mark();
  });
  const onblame = ({ detail }) => isFolded(detail.split("/").at(-1)) && unfold();
  const root = h("div.settings", { "data-cause": cause, onblame }, knobs, others,
    Object.keys(catalog.fields).some(isFolded) && h("details", { ontoggle: unfold, open: isOpen }, summary, folded));
  if (isOpen) unfold();
  root.showResolved = (found) => {
    resolved = found;
    mark();
  };
  return root;
}
