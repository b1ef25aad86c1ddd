#include "gpuferry/receipt.hpp"

#include "core/fail.hpp"

namespace gpuferry {

std::string Receipt::summary() const {
  std::string text = detail::format_bytes(bytes);
  if (copies > 0 && seconds > 0) {
    text += seconds < 1e-3 ? fmt::format(" in {:.1f} us", seconds * 1e6) : fmt::format(" in {:.1f} ms", seconds * 1e3);
    text += fmt::format(" ({:.3g} GB/s)", static_cast<double>(bytes) / seconds / 1e9);
  }
  text += fmt::format(", {} {}", copies, copies == 1 ? "copy" : "copies");
  const Hop* last = nullptr;
  for (const Hop& hop : hops) {
    if (last == nullptr || last->destination != hop.source) text += (last == nullptr ? ": " : ", ") + hop.source;
    text += " -> " + hop.destination + (hop.inferred ? " (inferred)" : "");
    last = &hop;
  }
  return reason.empty() ? text : text + "; " + reason;
}

}  // namespace gpuferry
