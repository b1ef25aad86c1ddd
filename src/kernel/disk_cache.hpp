#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "backend/program.hpp"

namespace gpuferry::detail {

/// Compiled kernels in a folder that many processes share. No failure of the folder is an error: it costs a compile.
class DiskCache {
 public:
  /// As the environment says now. Throws `InvalidArgument` for a malformed GPUFERRY_CACHE_LIMIT.
  static DiskCache from_environment();

  /// With no folder or no room, it keeps nothing.
  DiskCache(std::string folder, std::uint64_t limit) : folder_(std::move(folder)), limit_(limit) {}

  [[nodiscard]] std::optional<Compiled> find(std::string_view key) const;

  /// Then removes the entries used longest ago, until the rest fit the limit.
  void store(std::string_view key, const Compiled& compiled) const;

 private:
  [[nodiscard]] std::string path_of(std::string_view key) const;
  void evict() const;

  std::string folder_;
  std::uint64_t limit_;
};

/// All that decides what a compiler makes of a source.
std::string cache_key(std::string_view compiler, const Source& source);

}  // namespace gpuferry::detail
