# What quantising the weights or the KV cache costs: perplexity, and divergence from F32.
name: Quantisation
mode: likelihood
primary: [kl, perplexity, top1_agreement]
prompts: {set: passages}
configs:
  f32: {quant: f32}
  q8_0: {quant: q8_0}
  q5_1: {quant: q5_1}
  q4_0: {quant: q4_0}
  q8_0 with a q4_0 cache: {quant: q8_0, kv_type: q4_0}
