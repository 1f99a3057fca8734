about: 1,319 school word problems, each with a number as its answer
source: Cobbe et al. (2021), https://github.com/openai/grade-school-math
licence: MIT
file: hf://datasets/openai/gsm8k@740312add88f781978c0658806c59bc2815b9866/main/test-00000-of-00001.parquet
# The wording, the stops and the length are those of lm-evaluation-harness.
text: "Question: {{ question }}\nAnswer:"
expected: "{{ (answer | string).split('####')[-1] }}"
check: number
shots:
  file: hf://datasets/openai/gsm8k@740312add88f781978c0658806c59bc2815b9866/main/train-00000-of-00001.parquet
  n: 5
  answer: " {{ answer }}"
base:
  max_tokens: 256
  stop: ["Question:", "</s>", "<|im_end|>"]
