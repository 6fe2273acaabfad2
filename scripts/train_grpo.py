"""accelerate launch scripts/train_grpo.py [--config RECIPE] [--key value ...]"""

import sys

from rltasks.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
