"""The names of NumPy's arrays, as the whole package writes them."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.int64]
# Sets, with a bit for each member.
Words = NDArray[np.uint64]
