"""Choosing and making the problems of a mix of tasks."""
