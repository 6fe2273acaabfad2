"""The confidence interval of a measured proportion."""


def share_range(wins: float, tried: float, z: float) -> tuple[float, float]:
    """Return the Wilson interval of `wins / tried`, with `z` standard errors on each side."""
    middle, spread = wins + z * z / 2, z * (max(0.0, wins * (tried - wins)) / tried + z * z / 4) ** 0.5
    return (middle - spread) / (tried + z * z), (middle + spread) / (tried + z * z)
