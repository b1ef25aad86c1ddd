#pragma once

#include <string_view>

#include "gpuferry/arrow_io.hpp"

namespace gpuferry::detail {

/// The format of a file that starts with `head`. For any other content it throws, and says what that looks like.
arrow_io::Format recognise(std::string_view head);

/// Throws `InvalidData` if the whole file, `bytes`, lacks the mark that its format ends with.
void expect_ending(arrow_io::Format format, std::string_view bytes);

}  // namespace gpuferry::detail
