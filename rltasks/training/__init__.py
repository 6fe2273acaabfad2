"""Training with TRL. `trainer.py` is the place to start, and only `trl_private.py` uses TRL's private names."""
