# Sourced by the other scripts: makes .venv, installs the project into it unless it is up to date, and activates it.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
source .venv/bin/activate
installed=".venv/pyproject-${extras:-base}.toml"
if ! cmp -s pyproject.toml "$installed"; then
    # With no GPU driver to suit, take the torch release that the CPU figures and CI use.
    command -v nvidia-smi >/dev/null || python -c "import torch" 2>/dev/null || pip install --quiet torch==2.13.0
    pip install --quiet --editable ".${extras:+[$extras]}"
    cp pyproject.toml "$installed"
fi
