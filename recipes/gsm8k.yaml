# GSM8K, evaluated on its own test split.
model_name_or_path: Qwen/Qwen2.5-1.5B-Instruct

tasks:
  - {name: "hf:openai/gsm8k"}
answer_format: boxed
curriculum: adaptive
replay: 3

max_steps: 1000  # with replay, one step in four generates
num_generations: 4
per_device_train_batch_size: 8
gradient_accumulation_steps: 16
max_prompt_tokens: 512
max_completion_length: 512
learning_rate: 1e-6
lr_scheduler_type: constant_with_warmup
warmup_steps: 10

eval_steps: 100
logging_steps: 1
save_steps: 100
save_total_limit: 2
