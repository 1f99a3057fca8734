# Greedy decoding loops; DRY breaks the loops. What does it cost?
name: Greedy against DRY
prompts: {set: stories}
seeds: [1]
primary: [rep_4, ms_per_token]
base: {template: raw, max_tokens: 128, ignore_eos: true}
configs:
  greedy: {}
  dry: {samplers: [{type: dry, multiplier: 0.8}, {type: greedy}]}
