"""The process pool that runs third-party generators and scorers.

Workers have a fixed hash seed, no terminal, a deadline and a memory cap. That cures hangs, `SystemExit`, stray prints,
changed global state and problems that differ by rank. It is no sandbox: model text must never reach an `eval`.
"""

from rltasks.workers.child import Failure, heartbeat
from rltasks.workers.pool import Handle, Job, cores_per_rank, run, worker_count

__all__ = ["Failure", "Handle", "Job", "cores_per_rank", "heartbeat", "run", "worker_count"]
