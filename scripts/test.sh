#!/usr/bin/env bash
# Sets up .venv and runs the tests. Arguments go to pytest.
set -euo pipefail
extras=dev source "$(dirname "$0")/setup.sh"
OMP_NUM_THREADS=1 exec pytest --quiet --numprocesses auto --maxprocesses 8 --dist worksteal "$@"
