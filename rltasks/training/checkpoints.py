"""Finding the checkpoint to resume from."""

import json
import re
from pathlib import Path

from rltasks.errors import ConfigError


def last_checkpoint(folder: str) -> str | None:
    """The latest complete checkpoint. None means a run that saved nothing yet, so starting it again loses nothing."""
    found = [path for path in Path(folder).glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name)]
    for path in sorted(found, key=lambda path: -int(path.name.partition("-")[2])):
        try:
            json.loads((path / "trainer_state.json").read_text())  # the last file to be written
        except (OSError, ValueError):
            continue
        return str(path)
    if any(Path(folder).glob("*.safetensors")):
        raise ConfigError(f"{folder} holds a finished model and no checkpoint to resume from.")
    return None
