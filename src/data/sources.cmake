target_sources(gpuferry_objects PRIVATE
  data/dlpack.cpp
  data/extents.cpp
  data/move_tensor.cpp
  data/tensor.cpp
  data/transfer.cpp
)
