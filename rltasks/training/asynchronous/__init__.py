"""`rltasks.AsyncGRPOTrainer`: an environment on TRL's asynchronous trainer.

TRL generates in a rollout process of its own. The environment stays in the trainer's process, beside the checkpoints,
so it needn't be picklable. For each group, the rollout process (`loop`) opens a connection to the trainer's (`run`),
which plays the group's episodes and asks back for each turn's tokens.
"""
