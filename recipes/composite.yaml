# A broad mix of reasoning-gym and reasoning-core. It needs the `core` extra.
# It takes about 75 GB of an 80 GB GPU, of which vLLM reserves 24.
model_name_or_path: Qwen/Qwen3.5-2B
chat_template_kwargs: {enable_thinking: false}

tasks:
  - {name: chain_sum, levels: [0, 4]}
  - {name: basic_arithmetic, levels: [0, 3]}
  - {name: fraction_simplification, levels: [0, 2]}
  - {name: prime_factorization, levels: [0, 2]}
  - {name: simple_equations, levels: [0, 3]}
  - {name: countdown, levels: [0, 1]}
  - {name: leg_counting, levels: [0, 2]}
  - {name: spell_backward, levels: [0, 3]}
  - {name: word_sorting, levels: [0, 1]}
  - {name: base_conversion, levels: [0, 2]}
  - {name: number_sequence, levels: [0, 2]}
  - {name: knights_knaves, levels: [0, 2]}
  - {name: family_relationships, levels: [0, 2]}
  - {name: mini_sudoku, levels: [0, 2]}
  - {name: "core:arithmetics", levels: [0, 3]}
  - {name: "core:equation_system", levels: [0, 2]}
  - {name: "core:graph_pathfinding", levels: [0, 2]}
  - {name: "core:regex_following", levels: [0, 2]}
  - {name: "core:reference_tracking", levels: [0, 2]}
  - {name: "core:grid_navigation", levels: [0, 2]}
curriculum: adaptive
replay: 3

max_steps: 2000  # with replay, one step in four generates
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
