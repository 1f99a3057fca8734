# Beam width against total latency, log-probability and repetition.
name: Beam width
prompts: {set: stories}
seeds: [1]
primary: [total_ms, logprob, rep_4]
base: {template: raw, max_tokens: 48, ignore_eos: true}
sweep:
  beam_width: [1, 2, 4, 8]
