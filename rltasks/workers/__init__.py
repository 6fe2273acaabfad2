"""The process pool that runs third-party generators and scorers.

Workers protect the caller from hangs, runaway memory, `SystemExit`, stray prints and changes to global state. Their
fixed hash seed makes problems the same on every rank. They are not a sandbox: never pass model text to `eval`.
"""

from rltasks.workers.child import Failure, heartbeat
from rltasks.workers.pool import Handle, Job, cores_per_rank, run, worker_count

__all__ = ["Failure", "Handle", "Job", "cores_per_rank", "heartbeat", "run", "worker_count"]
