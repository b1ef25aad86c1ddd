#pragma once

#include <filesystem>

#include "gpuferry/channel.hpp"

namespace gpuferry::detail {

/// Opens and empties the file, and returns a thread-safe callback that appends batches to it. Both throw `Io`. After a
/// failed write, a regular file ends with the last whole batch.
RawChannel::RawCallback file_writer(const std::filesystem::path& path, bool has_strings, const Device& device);

}  // namespace gpuferry::detail
