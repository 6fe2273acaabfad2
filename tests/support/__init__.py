"""Models, tasks, servers and data that several tests share."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
SHARED_DATA = ROOT.parent / "shared" / "data"  # public datasets, which a fresh clone doesn't have
