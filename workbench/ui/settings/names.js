// Names for columns that the user has not named: each says what sets its column apart.
import { sameValue, wordFor } from "./fields.js";
import { methodOf } from "./method.js";

/** @typedef {Record<string, any>} Settings */

const LONGEST_VALUE = 28;
/** @type {Record<string, (value: any) => string>} */
const PHRASES = {
  beam_width: (width) => (width === 1 ? "1 beam" : `${width} beams`),
  rope: (backend) => `${backend} RoPE`,
  pinning: (policy) => (policy === "none" ? "unpinned" : `${policy} pinning`),
  threads: (count) => (count === 1 ? "1 thread" : `${count ?? "automatic"} threads`),
  quant: (type) => type,
  model: (path) =>
    String(path)
      .split(/[/:\\]/)
      .at(-1) ?? "",
  speculate: (how) => (how === "none" ? "no speculation" : `${how} speculation`),
};

/** As a sentence would have it: "temperature", but "DRY". @param {string} label */
const lower = (label) =>
  /^\S+[A-Z]/.test(label.replace("-H", "")) ? label : label.replace(/^./, (c) => c.toLowerCase());

/** A chain as a list that ends in a selector. @param {any} catalog @param {any} chain @returns {Settings[]} */
export function stagesOf(catalog, chain) {
  const listed = typeof chain === "string" ? (catalog.chains[chain] ?? [{ type: chain }]) : chain;
  const stages = structuredClone([listed].flat()).map((stage) => (stage?.type ? stage : { type: String(stage) }));
  return catalog.stages[stages.at(-1)?.type]?.selector ? stages : [...stages, { type: "sample" }];
}

/** The last filter, if it keeps the likeliest token and Greedy follows. @param {any} catalog @param {Settings[]} stages */
export function idleStage(catalog, stages) {
  const kind = stages.at(-1)?.type === "greedy" && catalog.stages[stages.at(-2)?.type];
  return kind?.keepsBest ? kind : undefined;
}

/** "Flash attention off", or only the label where the value is long. @param {any} field @param {unknown} value */
export function phrase(field, value, between = " ") {
  const text = value instanceof Object ? JSON.stringify(value) : wordFor(field, value);
  return text.length > LONGEST_VALUE ? lower(field.label) : `${lower(field.label)}${between}${text}`;
}

/** A parameter is named where another chain has the same stage with another value.
 * @param {any} catalog @param {Settings[]} stages @param {Settings[][]} chains */
function chainName(catalog, stages, chains) {
  const fieldsOf = (/** @type {Settings} */ stage) => Object.entries(catalog.stages[stage.type]?.fields ?? {});
  const whole = (/** @type {Settings[]} */ chain) =>
    chain.map((stage) => [stage.type, fieldsOf(stage).map(([name, field]) => stage[name] ?? field.default)]);
  const named = Object.keys(catalog.chains).find((name) => sameValue(whole(catalog.chains[name]), whole(stages)));
  if (named && stages.length > 3) return named;
  const described = stages.map((stage) => {
    const others = chains.filter((chain) => chain !== stages).flat();
    const values = fieldsOf(stage).flatMap(([name, field], position) => {
      const own = stage[name] ?? field.default;
      const differs = others.some((each) => each.type === stage.type && !sameValue(each[name] ?? field.default, own));
      return !differs ? [] : position === 0 && typeof own === "number" ? [String(own)] : [phrase(field, own)];
    });
    return [lower(catalog.stages[stage.type]?.label ?? stage.type), ...values].join(" ");
  });
  const types = (/** @type {Settings[]} */ chain) => chain.slice(0, -1).map((stage) => stage.type);
  const selector = stages.at(-1)?.type;
  const hasTwin = chains.some((chain) => sameValue(types(chain), types(stages)) && chain.at(-1)?.type !== selector);
  const isPlain =
    described.length > 1 && !hasTwin && !idleStage(catalog, stages) && ["greedy", "sample"].includes(selector);
  return (isPlain ? described.slice(0, -1) : described).join(" + ");
}

/** Its label, with each parameter in which another of `methods` differs, as in "best of 4 by majority".
 * @param {any} catalog @param {Settings | null} method @param {(Settings | null)[]} methods */
function methodName(catalog, method, methods) {
  if (!method) return "plain decoding";
  const { label = method.type, fields = {} } = catalog.methods[method.type] ?? {};
  const at = (/** @type {Settings} */ own, /** @type {string} */ name) => own[name] ?? fields[name].default;
  const differs = (/** @type {string} */ name) =>
    methods.some((other) => other?.type === method.type && !sameValue(at(other ?? {}, name), at(method, name)));
  const values = Object.keys(fields).flatMap((name) => (differs(name) ? [phrase(fields[name], at(method, name))] : []));
  return [lower(label), ...values].join(", ").replace("of N, n ", "of ").replace(", choose by", " by");
}

/** One for each of `overrides`. They may repeat. @param {any} catalog @param {Settings} base @param {Settings[]} overrides */
export function describe(catalog, base, overrides) {
  const inherited = (/** @type {string} */ name) => (name in base ? base[name] : catalog.fields[name]?.default);
  const value = (/** @type {Settings} */ own, /** @type {string} */ name) =>
    name in own ? own[name] : inherited(name);
  const chains = overrides.map((own) => stagesOf(catalog, value(own, "samplers")));
  const methods = overrides.map((own) => methodOf(value(own, "method")));
  return overrides.map((own, index) => {
    const differs = (/** @type {string} */ name) =>
      overrides.some((other) => !sameValue(value(other, name), own[name]));
    const phrases = Object.keys(own)
      .filter((name) => name !== "samplers" && !(name in catalog.revealedBy) && differs(name))
      .map((name) =>
        name === "method"
          ? methodName(catalog, methods[index], methods)
          : (PHRASES[name]?.(own[name]) ?? phrase(catalog.fields[name] ?? { label: name }, own[name])),
      );
    const chain = chainName(catalog, chains[index], chains);
    const isShared = sameValue(chains[index], chains[0]) || (methods[index] && !("samplers" in own));
    const needsChain = !phrases.length || !isShared;
    return [...(needsChain ? [chain] : []), ...phrases].join(", ").slice(0, 150);
  });
}
