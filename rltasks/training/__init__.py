"""The trainer and what it needs. This is the only package that touches TRL's private methods."""
