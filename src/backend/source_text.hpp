#pragma once

// What we read of a user's source ourselves. None of it expands macros, so a miss must end in a compile error or a
// plainer message, never in wrong code.

#include <string>
#include <string_view>
#include <vector>

#include "backend/program.hpp"

namespace gpuferry::detail {

/// The source as one text for an OpenCL compiler: our headers are written out, `-D` flags are definitions, and each
/// kernel's body starts with the `_BIND` macros of its parameters. Messages keep the user's line numbers.
std::string flatten_for_opencl(const Source& source);

/// A compiler's messages about that text, with the lines that it was made from. Some compilers disregard `#line`.
std::string with_original_lines(std::string_view log, std::string_view flattened);

/// The names of the entry's parameters; empty if they cannot be read.
std::vector<std::string> parameter_names(const Source& source);

/// Whether it may read files of the user's, which can change without the source changing.
bool reads_own_files(const Source& source);

/// The parts of a list between the commas that no bracket encloses.
std::vector<std::string_view> split_list(std::string_view list);

}  // namespace gpuferry::detail
