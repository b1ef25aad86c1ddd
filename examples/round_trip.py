import numpy as np
import pyarrow as pa

import gpuferry as gf

table = pa.table({"price": [9.5, 3.25, 7.0], "city": ["Oslo", None, "Lima"]})
there = gf.to_device(table)  # or gf.to_device(table, "cuda:1")
print(there.receipt)  # the bytes, the time, and each copy that was made
assert pa.table(gf.to_host(there)).equals(table)

matrix = np.arange(1_000_000, dtype=np.float32).reshape(1000, 1000)
tensor = gf.to_device(matrix[:, ::2])  # on CUDA, torch.from_dlpack(tensor) copies nothing
assert np.array_equal(gf.to_host(tensor), matrix[:, ::2])
