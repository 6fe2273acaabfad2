# GSM8K, evaluated on its own test split.
# It takes about 75 GB of an 80 GB GPU, of which vLLM reserves 24.
model_name_or_path: Qwen/Qwen3.5-2B
chat_template_kwargs: {enable_thinking: false}

tasks:
  - {name: "hf:openai/gsm8k"}
answer_format: boxed
curriculum: adaptive
replay: 3

max_steps: 1000  # with replay, one step in four generates
num_generations: 4
rollouts_per_step: 128
per_device_train_batch_size: 8
max_prompt_tokens: 512
max_completion_length: 512
learning_rate: 1e-6
lr_scheduler_type: constant_with_warmup
warmup_steps: 10

eval_steps: 100
logging_steps: 1
save_steps: 100
save_total_limit: 2

use_vllm: auto
vllm_max_model_length: 1024
