#include "arrow_io/csv/values.hpp"

#include <arrow/util/value_parsing.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>

#include "core/arithmetic.hpp"

namespace gpuferry::detail::csv {
namespace {

using arrow_io::DateOrder;

constexpr std::size_t kLongestNumber = 128;
constexpr std::int64_t kDaySeconds = 86400;
constexpr std::int64_t kBillion = 1'000'000'000;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool skip(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view take_digits(std::string_view& text) {
  std::size_t count = 0;
  while (count < text.size() && is_digit(text[count])) ++count;
  const std::string_view digits = text.substr(0, count);
  text.remove_prefix(count);
  return digits;
}

template <class Value>
std::optional<Value> from_text(std::string_view text) {
  Value value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

/// A number, respelled as `from_chars` reads it.
class Number {
 public:
  Number(std::string_view text, char decimal) { is_valid_ = text.size() <= kLongestNumber && scan(text, decimal); }

  [[nodiscard]] std::uint32_t signs() const noexcept { return signs_; }
  [[nodiscard]] bool is_whole() const noexcept { return is_valid_ && is_whole_; }

  /// Only an exponent can take so few digits out of range.
  [[nodiscard]] bool is_float() const { return is_valid_ && ((signs_ & sign::kInexact) == 0 || as<double>()); }

  template <class Value>
  [[nodiscard]] std::optional<Value> as() const {
    return is_valid_ ? from_text<Value>({plain_.data(), size_}) : std::nullopt;
  }

 private:
  void put(std::string_view text) { size_ += text.copy(plain_.data() + size_, text.size()); }

  bool scan(std::string_view text, char decimal) {
    if (skip(text, "-") || skip(text, "\u2212")) {
      put("-");
    } else if (!skip(text, "+") && text.ends_with('-')) {
      text.remove_suffix(1);
      put("-");
      signs_ |= sign::kDoubtful;
    }
    if (is_word(text, "nan") || is_word(text, "inf") || is_word(text, "infinity")) {
      put(text);
      signs_ |= sign::kInexact;
      return true;
    }
    const std::string_view whole = take_digits(text);
    put(whole);
    if (!text.empty() && !whole.empty() && whole.size() <= 3 && whole[0] != '0' && !scan_groups(text, decimal)) {
      return false;
    }
    is_whole_ = text.empty();
    std::string_view fraction;
    if (skip(text, {&decimal, 1})) {
      signs_ |= decimal == '.' ? sign::kPoint : sign::kComma;
      put(".");
      put(fraction = take_digits(text));
    }
    if (whole.empty() && fraction.empty()) return false;
    if (skip(text, "e") || skip(text, "E")) {
      signs_ |= sign::kInexact;
      put("e");
      if (text.starts_with('-') || text.starts_with('+')) {
        put(text.substr(0, 1));
        text.remove_prefix(1);
      }
      put(take_digits(text));
    }
    if (text.empty() && whole.size() > 1 && whole[0] == '0') signs_ = sign::kNearly;
    return text.empty() && signs_ != sign::kNearly;
  }

  bool scan_groups(std::string_view& text, char decimal) {
    const std::array<std::string_view, 6> marks{decimal == '.' ? "," : ".", " ", "\u00a0", "\u202f", "'", "\u2019"};
    const auto* mark = std::ranges::find_if(marks, [&](std::string_view one) { return text.starts_with(one); });
    if (mark == marks.end()) return true;
    if (mark == marks.begin()) signs_ |= decimal == '.' ? sign::kComma : sign::kPoint;
    if (*mark == " ") signs_ |= sign::kDoubtful;
    while (skip(text, *mark)) {
      const std::string_view group = take_digits(text);
      if (group.size() != 3) return false;
      put(group);
    }
    return true;
  }

  std::array<char, kLongestNumber> plain_;
  std::size_t size_ = 0;
  std::uint32_t signs_ = 0;
  bool is_whole_ = false;
  bool is_valid_ = false;
};

void add_number(std::string_view text, char decimal, std::uint32_t integer, std::uint32_t real, Reading& reading) {
  const Number number(text, decimal);
  if (!number.is_float()) {
    reading.signs |= number.signs() & sign::kNearly;
    return;
  }
  reading.fits |= real;
  reading.signs |= number.signs();
  if (!number.is_whole()) return;
  if (number.as<std::int64_t>()) {
    reading.fits |= integer;
  } else {
    reading.signs |= sign::kHuge;
  }
}

bool is_nearly_number(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789";
  const std::size_t first = text.find_first_of(kDigits);
  if (first == std::string_view::npos) return false;
  const std::size_t end = text.find_last_of(kDigits) + 1;
  const std::string_view before = trimmed(text.substr(0, first));
  const std::string_view digits = text.substr(first, end - first);
  const bool is_dressed = before.empty() || before == "(" || before == "-" || before.ends_with('$') ||
                          before.ends_with("\u20ac") || before.ends_with("\u00a3");
  return is_dressed && text.size() - end <= 4 && digits.size() < text.size() &&
         (Number(digits, '.').is_float() || Number(digits, ',').is_float());
}

std::optional<std::int64_t> days_of(std::string_view year, std::optional<unsigned> month, std::string_view day) {
  if (year.size() != 4 || !month || *month > 12 || day.empty() || day.size() > 2) return std::nullopt;
  const std::chrono::year_month_day date{std::chrono::year(from_text<int>(year).value_or(0)),
                                         std::chrono::month(*month),
                                         std::chrono::day(from_text<unsigned>(day).value_or(0))};
  if (!date.ok()) return std::nullopt;
  return std::chrono::sys_days(date).time_since_epoch().count();
}

/// A month's number, or its English name in full or in three letters.
std::optional<unsigned> take_month(std::string_view& text, bool& is_named) {
  static constexpr std::array<std::string_view, 12> kNames{"january",   "february", "march",    "april",
                                                           "may",       "june",     "july",     "august",
                                                           "september", "october",  "november", "december"};
  if (const std::string_view digits = take_digits(text); !digits.empty()) {
    return digits.size() <= 2 ? from_text<unsigned>(digits) : std::nullopt;
  }
  for (unsigned index = 0; index < kNames.size(); ++index) {
    for (const std::string_view name : {kNames[index], kNames[index].substr(0, 3)}) {
      if (!is_word(text.substr(0, name.size()), name)) continue;
      text.remove_prefix(name.size());
      is_named = true;
      return index + 1;
    }
  }
  return std::nullopt;
}

/// The days from 1970 of the date that `text` starts with, in each order.
struct Date {
  std::optional<std::int64_t> day_first;
  std::optional<std::int64_t> month_first;
};

Date take_date(std::string_view& text) {
  const std::string_view first = take_digits(text);
  if (first.empty() || text.empty()) return {};
  const std::string_view mark = text.substr(0, 1);
  if (mark != "-" && mark != "/" && mark != "." && mark != " ") return {};
  text.remove_prefix(1);
  const std::string_view middle = text;
  bool is_named = false;
  const auto month = take_month(text, is_named);
  const std::string_view second = middle.substr(0, middle.size() - text.size());
  if (second.empty() || !skip(text, mark) || (mark == " " && !is_named)) return {};
  const std::string_view last = take_digits(text);
  if (first.size() == 4) {
    // 2024.1.2 is as likely a version.
    const bool is_date = mark != "." || (second.size() >= 2 && last.size() == 2);
    const auto days = is_date ? days_of(first, month, last) : std::nullopt;
    return {days, days};
  }
  const auto days = days_of(last, month, first);
  if (is_named) return {days, days};
  if (mark == "." || first.size() > 2) return {days, std::nullopt};
  return {days, days_of(last, from_text<unsigned>(first), second)};
}

struct Clock {
  std::int64_t nanoseconds = 0;
  bool has_fraction = false;
  bool is_zoned = false;
};

std::optional<Clock> parse_clock(std::string_view text) {
  constexpr std::string_view kEpoch = "1970-01-01 0";
  std::array<char, 48> iso{};
  if (text.size() < 2 || text.size() > iso.size() - kEpoch.size()) return std::nullopt;
  std::size_t size = kEpoch.copy(iso.data(), kEpoch.size()) - (text[1] == ':' ? 0 : 1);
  size += text.copy(iso.data() + size, text.size());
  Clock clock{.has_fraction = text.find('.') != std::string_view::npos};
  static const auto& parser = *new auto(arrow::TimestampParser::MakeISO8601());
  if (!(*parser)(iso.data(), size, arrow::TimeUnit::NANO, &clock.nanoseconds, &clock.is_zoned)) return std::nullopt;
  return clock;
}

/// What follows a date.
std::optional<Clock> parse_rest(std::string_view text) {
  if (text.empty()) return Clock{};
  return skip(text, " ") || skip(text, "T") ? parse_clock(text) : std::nullopt;
}

std::optional<std::int64_t> nanoseconds_of(std::int64_t days, const Clock& clock) {
  const auto midnight = checked_multiply(days, kDaySeconds * kBillion);
  return midnight ? checked_add(*midnight, clock.nanoseconds) : std::nullopt;
}

Reading classify_moment(std::string_view text) {
  const Date date = take_date(text);
  if (!date.day_first && !date.month_first) return {};
  const auto clock = parse_rest(text);
  if (!clock) return {};
  std::uint32_t fits = text.empty() ? fit::kDate : 0;
  if (!clock->has_fraction) fits |= clock->is_zoned ? fit::kZonedSeconds : fit::kSeconds;
  if (nanoseconds_of(date.day_first.value_or(0), *clock) && nanoseconds_of(date.month_first.value_or(0), *clock)) {
    fits |= clock->is_zoned ? fit::kZonedNanoseconds : fit::kNanoseconds;
  }
  if (date.day_first) fits |= fit::kDayFirst;
  if (date.month_first) fits |= fit::kMonthFirst;
  return {fit::common(fits, fit::kAll), date.day_first != date.month_first ? sign::kOrdered : 0};
}

}  // namespace

bool is_word(std::string_view text, std::string_view lower) {
  return std::ranges::equal(text, lower, [](char letter, char wanted) {
    return letter == wanted || (letter >= 'A' && letter <= 'Z' && letter - 'A' + 'a' == wanted);
  });
}

bool is_null(std::string_view text) {
  if (text.empty()) return true;
  if (text.size() > 4 || is_digit(text[0])) return false;
  return text == "NA" || text == "#NA" || text == "#N/A" || text == "\\N" || text == "<NA>" || is_word(text, "n/a") ||
         is_word(text, "null");
}

Reading classify(std::string_view text) {
  constexpr std::size_t kSafeDigits = 18;
  if (!text.empty() && text.size() <= kSafeDigits && (text[0] != '0' || text.size() == 1) &&
      std::ranges::all_of(text, is_digit)) {
    return {fit::kNumber, 0};
  }
  if (const Reading moment = classify_moment(text); moment.fits != 0) return moment;
  Reading reading;
  add_number(text, '.', fit::kPointInteger, fit::kPointFloat, reading);
  add_number(text, ',', fit::kCommaInteger, fit::kCommaFloat, reading);
  if (reading.fits != 0 || reading.signs != 0) return reading;
  if (parse_boolean(text).has_value()) return {fit::kBoolean, 0};
  if (parse_time(text)) return {fit::kTime, 0};
  return {0, is_nearly_number(text) ? sign::kNearly : 0};
}

std::optional<std::int64_t> parse_integer(std::string_view text, char decimal) {
  if (const auto plain = from_text<std::int64_t>(text)) return plain;
  return Number(text, decimal).as<std::int64_t>();
}

std::optional<double> parse_float(std::string_view text, char decimal) {
  if (decimal == '.') {
    if (const auto plain = from_text<double>(text)) return plain;
  }
  return Number(text, decimal).as<double>();
}

std::optional<bool> parse_boolean(std::string_view text) {
  if (is_word(text, "true")) return true;
  return is_word(text, "false") ? std::optional(false) : std::nullopt;
}

std::optional<std::int64_t> parse_time(std::string_view text) {
  if ((text.size() != 5 && text.size() != 8) || text[2] != ':') return std::nullopt;
  const auto clock = parse_clock(text);
  return clock && !clock->is_zoned ? std::optional(clock->nanoseconds / kBillion) : std::nullopt;
}

std::optional<std::int64_t> parse_moment(std::string_view text, DateOrder order, std::uint32_t type) {
  const Date date = take_date(text);
  const auto days = order == DateOrder::DayFirst ? date.day_first : date.month_first;
  const auto clock = days ? parse_rest(text) : std::nullopt;
  if (!clock) return std::nullopt;
  if (type == fit::kDate) return days;
  if (type == fit::kSeconds || type == fit::kZonedSeconds) return *days * kDaySeconds + clock->nanoseconds / kBillion;
  return nanoseconds_of(*days, *clock);
}

}  // namespace gpuferry::detail::csv
