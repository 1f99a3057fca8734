# In a long chat each reply echoes the last. Overlap by turn, with and without DRY.
name: Echo in long chats
prompts: {set: chats}
seeds: [1]
primary: [echo, ms_per_token]
base: {max_tokens: 64}
configs:
  greedy: {}
  dry: {samplers: [{type: dry, multiplier: 0.8}, {type: greedy}]}
