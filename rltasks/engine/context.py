"""How many tokens a model can take."""

from typing import Any


def context_length(config: Any) -> int | None:
    """Return the most tokens in a prompt and its completion together, or None for a model without a limit."""
    config = config.get_text_config()
    length = getattr(config, "max_position_embeddings", None)
    rope = getattr(config, "rope_parameters", None) or {}
    if length and rope.get("rope_type") == "yarn":  # users add it to a config without raising the length there
        return max(length, int(rope.get("original_max_position_embeddings", length) * (rope.get("factor") or 1)))
    return length if length and length > 0 else None


def counts_padding(config: Any) -> bool:
    """Whether the limit is on a padded batch's width, as with GPT-2's table of positions, and not on each row."""
    return not getattr(config.get_text_config(), "rope_parameters", None)
