"""Labels: the profile of each session or cell."""

import numpy as np
from numpy.typing import NDArray

Labels = NDArray[np.int64]

UNASSIGNED = -1  # the label of a session or cell that fits no profile


def remap_labels(labels: NDArray[np.integer], mapping: dict[int, int]) -> NDArray[np.int32]:
    """Apply `mapping` to `labels`. A label that is not in it becomes `UNASSIGNED`."""
    lookup_table = np.full(max(int(labels.max(initial=0)), *mapping, 0) + 2, UNASSIGNED, np.int32)
    lookup_table[list(mapping)] = list(mapping.values())
    return lookup_table.take(labels)
