# Competition math, evaluated on MATH-500 and AIME. Training rows that repeat their problems are removed.
# It needs 8 GPUs of 80 GB, with accelerate_configs/fsdp2.yaml, and takes about 65 GB of each.
model_name_or_path: Qwen/Qwen3.5-9B
chat_template_kwargs: {enable_thinking: false}

tasks:
  - {name: "hf:EleutherAI/hendrycks_math"}
  - {name: "hf:open-r1/DAPO-Math-17k-Processed", subset: en}
eval_tasks:
  - {name: "hf:HuggingFaceH4/MATH-500"}
  - {name: "hf:HuggingFaceH4/aime_2024"}
  - {name: "hf:MathArena/aime_2025"}
answer_format: boxed
curriculum: adaptive
replay: 3

max_steps: 1000  # with replay, one step in four generates
num_generations: 4
rollouts_per_step: 256
per_device_train_batch_size: 2
max_prompt_tokens: 1024
max_completion_length: 3072
learning_rate: 1e-6
lr_scheduler_type: constant_with_warmup
warmup_steps: 10

eval_steps: 100
logging_steps: 1
save_steps: 100
save_total_limit: 2

use_vllm: auto
vllm_gpu_memory_utilization: 0.4
vllm_max_model_length: 4096
