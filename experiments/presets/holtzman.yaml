# On GPT-2, likely text repeats and sampled text wanders, as Holtzman et al. (2020) found.
name: Neural text degeneration
prompts: {set: stories}
seeds: [1, 2]
mode: throughput
latency_sample: 6
primary: [rep_4, ends_in_loop, perplexity]
base: {model: openai-community/gpt2, max_tokens: 128, ignore_eos: true}
configs:
  greedy: {}
  beam 4: {beam_width: 4}
  top-p 0.9: {samplers: [{type: top_p, p: 0.9}, {type: sample}]}
  pure sampling: {samplers: [{type: sample}]}
