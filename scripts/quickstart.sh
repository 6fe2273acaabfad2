#!/usr/bin/env bash
# Sets up .venv and trains the quickstart. Arguments override the recipe's keys.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
exec accelerate launch scripts/train_grpo.py "$@"
