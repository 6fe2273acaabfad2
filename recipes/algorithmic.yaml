# Trains on reasoning-gym's algorithmic tasks, and is evaluated on them and on one that it never trains on.
# It takes about 75 GB of an 80 GB GPU, of which vLLM reserves 24.
model_name_or_path: Qwen/Qwen3.5-2B
chat_template_kwargs: {enable_thinking: false}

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
rollouts_per_step: 128
per_device_train_batch_size: 4
max_prompt_tokens: 1024
max_completion_length: 1024
learning_rate: 1e-6
lr_scheduler_type: constant_with_warmup
warmup_steps: 10

eval_steps: 100
logging_steps: 1
save_steps: 100
save_total_limit: 2

use_vllm: auto
vllm_max_model_length: 2048
