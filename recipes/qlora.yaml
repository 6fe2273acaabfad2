# LoRA on a 4-bit model, for one GPU. It needs the `qlora` extra.
# It takes about 20 GB of GPU memory.
model_name_or_path: Qwen/Qwen3.5-9B
chat_template_kwargs: {enable_thinking: false}

tasks:
  - {name: chain_sum, levels: [0, 4]}
  - {name: countdown, levels: [0, 1]}
  - {name: knights_knaves, levels: [0, 2]}
  - {name: spell_backward, levels: [0, 3]}
curriculum: adaptive
replay: 3

max_steps: 1000  # with replay, one step in four generates
num_generations: 4
rollouts_per_step: 64
per_device_train_batch_size: 4
max_prompt_tokens: 1024
max_completion_length: 512
learning_rate: 1e-5
lr_scheduler_type: constant_with_warmup
warmup_steps: 10

eval_steps: 100
logging_steps: 1
save_steps: 100
save_total_limit: 2

dtype: bfloat16
load_in_4bit: true
use_peft: true
lora_r: 16
lora_alpha: 32
lora_dropout: 0.0
lora_target_modules: all-linear
