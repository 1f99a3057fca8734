# Does min-p beat top-p once each has been tuned with the same budget?
name: Min-p against top-p, tuned
prompts: {set: answers}
seeds: [1, 2]
primary: [correct]
mode: throughput
base: {max_tokens: 32}
configs:
  top-p: {samplers: [{type: temperature}, {type: top_p}, {type: sample}]}
  min-p: {samplers: [{type: temperature}, {type: min_p}, {type: sample}]}
tune:
  maximize: correct
  budget: 12
  at_once: 4
  holdout: 0.5
  space:
    samplers.temperature.t: {low: 0.3, high: 2.0}
    samplers.top_p.p: {low: 0.5, high: 1.0}
    samplers.min_p.p: {low: 0.01, high: 0.5, log: true}
