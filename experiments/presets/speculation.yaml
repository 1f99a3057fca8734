# Whether drafting from the context is faster, and at which length. Slice it with compare --by kind.
name: Speculative decoding
prompts: {set: speculation}
seeds: [1]
primary: [ms_per_token, accept_rate, tokens_per_step]
base: {max_tokens: 64}
configs:
  plain: {}
  lookup: {speculate: lookup}
  lookup 2: {speculate: lookup, draft_tokens: 2}
  lookup 4: {speculate: lookup, draft_tokens: 4}
  lookup 8: {speculate: lookup, draft_tokens: 8}
  lookup 16: {speculate: lookup, draft_tokens: 16}
