# What each of four samplers gives up in coherence, by a judge, for the diversity that a temperature buys.
name: Quality against diversity
prompts: {set: stories, limit: 12}
seeds: [1, 2, 3]
mode: throughput
base: {template: raw, max_tokens: 48}
configs:
  plain: {samplers: [{type: temperature}, {type: sample}]}
  top-k: {samplers: [{type: temperature}, {type: top_k, k: 40}, {type: sample}]}
  top-p: {samplers: [{type: temperature}, {type: top_p, p: 0.9}, {type: sample}]}
  min-p: {samplers: [{type: temperature}, {type: min_p, p: 0.1}, {type: sample}]}
sweep:
  samplers.temperature.t: [0.7, 1.0, 1.5, 2.0]
judge:
  model: HuggingFaceTB/SmolLM2-1.7B-Instruct
  criteria: [coherent]
primary: [judge_coherent, self_bleu, degenerate]
