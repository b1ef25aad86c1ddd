#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace gpuferry::cli {

struct BenchOptions {
  std::string suite = "rates";
  std::optional<std::string> device;
  std::optional<std::int64_t> mib;
  bool json = false;
};

/// `gpuferry bench`: this machine's link beside our rates.
void run_bench(const BenchOptions& options);

}  // namespace gpuferry::cli
