"""Choosing and making the problems of a mix of tasks.

A `Mix` holds the tasks and their settings. Its `Sampler` gives the problem at any address, and everything else asks the
sampler: datasets, the held-out set, a training run's `Stream`, episodes, `rltasks check` and the server.
"""
