about: 164 Python functions to complete, checked by running their tests
source: Chen et al. (2021), https://github.com/openai/human-eval
licence: MIT
file: hf://datasets/openai/openai_humaneval@7dce6050a7d6d172f3cc5c32aa97f52fa1a2e544/openai_humaneval/test-00000-of-00001.parquet
text: prompt
expected: "{{ test }}\ncheck({{ entry_point }})"
check: tests
base:
  template: raw
  # Each prompt ends in a line break, which a tokenizer would have joined with the indent that follows.
  heal: true
  max_tokens: 512
  stop: ["\nclass", "\ndef", "\n#", "\nif", "\nprint", "\n```"]
