# vLLM has GPUs of its own. docs/scaling.md shows how to start the server. It needs the `vllm` extra.
# It takes about 55 GB of each training GPU.
model_name_or_path: Qwen/Qwen3.5-2B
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
rollouts_per_step: 128
per_device_train_batch_size: 8
max_prompt_tokens: 1024
max_completion_length: 1024
learning_rate: 1e-6
lr_scheduler_type: constant_with_warmup
warmup_steps: 10

eval_steps: 100
logging_steps: 1
save_steps: 100
save_total_limit: 2

use_vllm: true
vllm_mode: server
vllm_server_host: 127.0.0.1
vllm_server_port: 8000
