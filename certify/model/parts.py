"""Work on many rows, cut into parts of bounded memory."""

import math

import numpy as np

from certify.inputs import Array
from certify.model.operator import CHUNK_ENTRIES


def in_parts(rows: Array, entries: float) -> list[Array]:
    """Split rows that need so many entries each into parts of about `CHUNK_ENTRIES`.

    No part is empty, but for the one part of no rows.
    """
    count = min(len(rows), math.ceil(len(rows) * entries / CHUNK_ENTRIES))
    return np.array_split(rows, max(count, 1))
