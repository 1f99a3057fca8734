# What quantising the weights or the KV cache costs in divergence from F32, against what it gains in speed.
name: Quantisation
mode: likelihood
primary: [kl, tokens_per_s, perplexity, top1_agreement]
latency_sample: 8
base: {max_tokens: 64}
prompts: {set: passages}
configs:
  f32: {quant: f32}
  q8_0: {quant: q8_0}
  q5_1: {quant: q5_1}
  q4_0: {quant: q4_0}
  q8_0 with a q4_0 cache: {quant: q8_0, kv_type: q4_0}
