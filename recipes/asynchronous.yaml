# Generates on a vLLM server while it trains. docs/asynchronous.md shows how to start the server.
# It takes about 55 GB of each training GPU.
model_name_or_path: Qwen/Qwen3.5-2B
chat_template_kwargs: {enable_thinking: false}

tasks:
  - {name: chain_sum, levels: [0, 4]}
  - {name: countdown, levels: [0, 1]}
  - {name: knights_knaves, levels: [0, 2]}
  - {name: spell_backward, levels: [0, 3]}
curriculum: adaptive

max_steps: 500
num_generations: 4
max_prompt_tokens: 1024
max_completion_length: 1024
learning_rate: 1e-6
lr_scheduler_type: constant_with_warmup
warmup_steps: 10

eval_steps: 50
logging_steps: 1
save_steps: 50
save_total_limit: 2

asynchronous: true
vllm_server_base_url: http://127.0.0.1:8000
token_budget: 16384  # in a micro-batch on each GPU
gradient_accumulation_steps: 2
