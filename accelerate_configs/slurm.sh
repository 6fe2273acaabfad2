#!/bin/bash
# From the checkout: sbatch accelerate_configs/slurm.sh recipes/math.yaml [--key value ...]
# A requeued job goes on from its last checkpoint. The checkout must be on storage that all nodes share.
#SBATCH --job-name=rltasks
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
source .venv/bin/activate
recipe=$1
shift
head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)

# SLURM_NODEID differs by node, so the shell that srun starts must expand it.
srun bash -c 'exec accelerate launch --machine_rank "$SLURM_NODEID" "$@"' _ \
    --config_file accelerate_configs/multi_node.yaml \
    --num_machines "$SLURM_NNODES" --num_processes "$((SLURM_NNODES * SLURM_GPUS_ON_NODE))" \
    --main_process_ip "$head" --main_process_port 29500 \
    scripts/train_grpo.py --config "$recipe" --output_dir "runs/slurm-$SLURM_JOB_ID" --resume_from_checkpoint true "$@"
