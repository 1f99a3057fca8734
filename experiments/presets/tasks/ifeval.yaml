about: 541 requests with instructions that a program can verify
source: Zhou et al. (2023), https://github.com/google-research/google-research/tree/master/instruction_following_eval
licence: Apache-2.0
file: hf://datasets/google/IFEval@966cd89545d6b6acfd7638bc708b98261ca58e84/ifeval_input_data.jsonl
text: prompt
check: ifeval
base:
  max_tokens: 1280
