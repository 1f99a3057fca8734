# How many short answers stay right as the temperature rises, with and without min-p.
name: Temperature against accuracy
prompts: {set: answers}
seeds: [1, 2, 3]
mode: throughput
latency_sample: 8
primary: [correct]
base: {max_tokens: 32}
configs:
  plain: {samplers: [{type: temperature}, {type: sample}]}
  min-p: {samplers: [{type: min_p, p: 0.1}, {type: temperature}, {type: sample}]}
sweep:
  samplers.temperature.t: [0.5, 1.0, 1.5, 2.0]
