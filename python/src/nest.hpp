#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "gpuferry/data.hpp"
#include "interpreter.hpp"

namespace gpuferry::python {

/// What tensors become in a rebuilt nest.
enum class TensorsAs : std::uint8_t { Tensors, Ndarrays };

/// The shape of an argument: its dicts, lists and tuples and its constants, without its arrays. A lone array is a nest
/// too. It is a snapshot, so the caller may change the containers while a transfer runs.
class Nest {
 public:
  /// The same shape around `leaves`, which it moves from.
  [[nodiscard]] nb::object rebuild(std::span<Data> leaves, TensorsAs tensors) const;

  [[nodiscard]] bool is_leaf() const noexcept { return nodes_.empty(); }

 private:
  friend class Flattener;
  class Builder;

  enum class Kind : std::uint8_t { Leaf, Constant, List, Tuple, Dict, Custom };

  struct Node {
    Kind kind;
    std::size_t size;   ///< How many children follow it.
    nb::object detail;  ///< The constant, a dict's keys, or the function that rebuilds a custom container.
  };

  std::vector<Node> nodes_;  ///< Each container comes before its children.
};

/// The options of a call that bear on how its arrays are imported.
struct ImportOptions {
  const char* operation;
  const char* argument;
  nb::handle stream = nb::none();
  nb::handle columns = nb::none();
  bool writable = false;  ///< The array is a destination, so a copy of it will not do.
};

struct Flattened {
  Nest nest;
  std::vector<Data> leaves;
};

/// Describes each array in `root` where it lies. An error names the operation and the path to the offending value.
Flattened flatten(nb::handle root, const ImportOptions& options);

}  // namespace gpuferry::python
