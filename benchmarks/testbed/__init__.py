"""A test bed on which reinforcement learning climbs many levels in minutes, on one CPU core."""
