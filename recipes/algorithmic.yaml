# Trains on reasoning-gym's algorithmic tasks, and is evaluated on them and on one that it never trains on.
model_name_or_path: Qwen/Qwen2.5-3B-Instruct

tasks:
  - {name: spell_backward, levels: [0, 3]}
  - {name: letter_jumble, levels: [0, 1]}
  - {name: word_sorting, levels: [0, 1]}
  - {name: number_sorting, levels: 0}
  - {name: base_conversion, levels: [0, 2]}
  - {name: letter_counting, levels: [0, 1]}
  - {name: caesar_cipher, weight: 0}  # held out
curriculum: adaptive
replay: 3

max_steps: 1000  # with replay, one step in four generates
num_generations: 4
per_device_train_batch_size: 4
gradient_accumulation_steps: 32
max_prompt_tokens: 1024
max_completion_length: 1024
learning_rate: 1e-6
lr_scheduler_type: constant_with_warmup
warmup_steps: 10

eval_steps: 100
logging_steps: 1
save_steps: 100
save_total_limit: 2
