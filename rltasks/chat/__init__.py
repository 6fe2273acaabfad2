"""Chat templates, tokens and conversations."""
