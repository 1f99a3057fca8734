# Whether guidance or contrastive decoding makes a model trust a story over what it knows.
name: Guidance and contrastive decoding
prompts: {set: conflicts}
seeds: [1]
mode: throughput
primary: [correct]
base: {model: HuggingFaceTB/SmolLM2-360M-Instruct, max_tokens: 32}
configs:
  greedy: {}
  guidance: {method: {type: guidance, negative_prompt: "{{ question }}"}}
  contrastive: {method: {type: contrastive, amateur: HuggingFaceTB/SmolLM2-135M-Instruct}}
sweep: {method.scale: [1.5, 2, 3]}
