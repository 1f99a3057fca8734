# Accuracy against compute: voting, best-of-N and power sampling, on model-written sums.
name: Accuracy against compute
prompts: {set: sums}
seeds: [1]
mode: throughput
primary: [correct]
base: {samplers: nucleus, max_tokens: 48}
configs:
  greedy: {samplers: greedy}
  vote: {method: {type: best_of, by: majority}}
  likeliest: {method: {type: best_of, by: logprob}}
  confident: {method: {type: best_of, by: confidence}}
  power: {method: power}
sweep: {method.n: [1, 2, 4, 8, 16]}
