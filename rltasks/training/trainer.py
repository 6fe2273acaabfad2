from rltasks.training.lean import LeanTrainer as GRPOTrainer  # noqa: F401
