# Each RoPE backend inside generation: its speed, and whether the output changed.
name: RoPE backends
prompts: {set: stories}
seeds: [1]
primary: [ms_per_token, ttft_ms]
base: {template: raw, max_tokens: 32, ignore_eos: true}
sweep:
  rope: [native, numpy, opencl-scalar, opencl]
