"""Evaluating a model on an environment, and reporting on runs. Nothing here loads torch, openai or plotly unasked."""
