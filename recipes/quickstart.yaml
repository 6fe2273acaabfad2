# Teaches a 135M model some arithmetic in a few minutes, on a CPU or a GPU.
model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct

tasks:
  - {name: chain_sum, config: {min_terms: 2, max_terms: 2, min_digits: 2, max_digits: 3}}
  - name: basic_arithmetic
    config: {min_terms: 2, max_terms: 2, min_digits: 1, max_digits: 2, allow_parentheses: false, allow_negation: false}
  - name: decimal_chain_sum
    config: {min_terms: 2, max_terms: 2, min_digits: 1, max_digits: 2, min_decimal_places: 1, max_decimal_places: 1}
  - {name: gcd, config: {min_numbers: 2, max_numbers: 2, min_value: 2, max_value: 200}}
answer_format: plain  # the last number: a model this small can't follow a format at first
instruction: ""
rewards: {correctness: 1.0}
curriculum: adaptive
replay: 3

max_steps: 128  # with replay, one step in four generates
num_generations: 4
per_device_train_batch_size: 64
max_completion_length: 28  # this cuts off the untrained model, which gets 7% with 200 tokens
learning_rate: 2e-5
gradient_checkpointing: false

eval_size: 400
eval_steps: 32
per_device_eval_batch_size: 200
logging_steps: 1
save_steps: 64
save_total_limit: 1
