"""Building blocks that every other package uses: errors, limits, parameters, and helpers for frames and kernels."""
