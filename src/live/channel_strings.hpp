#pragma once

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/arithmetic.hpp"
#include "live/channel_ring.hpp"

namespace gpuferry::detail {

/// Finds the byte strings in the words of one ring. Only a string that arrives in parts is copied.
class StringSplitter {
 public:
  /// One `std::string_view` for each string that ends in `words`.
  ChannelRing::Units split(ChannelRing::Units words) {
    const auto strings = std::make_shared<Strings>();
    strings->words = std::move(words.owner);
    std::string_view rest(reinterpret_cast<const char*>(words.bytes.data()), words.bytes.size());
    while (!rest.empty()) {
      if (!missing_) {
        std::memcpy(&missing_.emplace(), rest.data(), GF_CHANNEL_WORD);
        rest.remove_prefix(GF_CHANNEL_WORD);
      }
      const std::string_view part = rest.substr(0, *missing_);
      rest.remove_prefix(round_up(part.size(), GF_CHANNEL_WORD));
      *missing_ -= part.size();
      if (*missing_ != 0 || !begun_.empty()) begun_ += part;
      if (*missing_ != 0) break;
      missing_.reset();
      if (begun_.empty()) {
        strings->views.push_back(part);
      } else {
        strings->joined.swap(begun_);
        strings->views.emplace_back(strings->joined);
      }
    }
    return {std::as_bytes(std::span(strings->views)), strings};
  }

 private:
  struct Strings {
    std::vector<std::string_view> views;
    std::shared_ptr<const void> words;
    std::string joined;  ///< The first string, if it began in earlier words.
  };

  std::optional<std::uint64_t> missing_;  ///< Empty between strings.
  std::string begun_;
};

}  // namespace gpuferry::detail
