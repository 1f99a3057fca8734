about: 500 competition problems, each with an expression as its answer
source: >-
  Hendrycks et al. (2021), https://github.com/hendrycks/math, in the selection of
  Lightman et al. (2023), https://github.com/openai/prm800k
licence: MIT
file: hf://datasets/HuggingFaceH4/MATH-500@6e4ed1a2a79af7d8630a6b768ec859cb5af4d3be/test.jsonl
text: "Problem: {{ problem }}\nWork it out step by step, and put the final answer in \\boxed{}.\nSolution:"
expected: answer
check: math
shots:
  answer: " {{ solution }}"
base:
  max_tokens: 1024
  stop: ["\nProblem:"]
