#include "backend/source_text.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "core/fail.hpp"

namespace gpuferry::detail {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;
constexpr std::string_view kOurFolder = "gpuferry/kernel/";

bool is_word_letter(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_'; }

/// Where the string or character literal that opens at `at` ends. An unclosed one ends with its line.
std::size_t end_of_literal(std::string_view text, std::size_t at) {
  const char quote = text[at++];
  while (at < text.size() && text[at] != quote && text[at] != '\n') at += text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

/// The text with spaces for its comments and the insides of its literals. Everything keeps its place.
std::string code_of(std::string_view text) {
  std::string code(text);
  const auto blank = [&](std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i) code[i] = code[i] == '\n' ? '\n' : ' ';
  };
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view rest = text.substr(at);
    std::size_t end = at + 1;
    if (rest.starts_with("//")) {
      blank(at, end = std::min(text.find('\n', at), text.size()));
    } else if (rest.starts_with("/*")) {
      blank(at, end = std::min(std::min(text.find("*/", at + 2), text.size()) + 2, text.size()));
    } else if (rest[0] == '"' || rest[0] == '\'') {
      end = end_of_literal(text, at);
      blank(at + 1, end - 1);
    }
    at = end;
  }
  return code;
}

/// The next whole word at or after `at`, which moves past it. Empty at the end.
std::string_view next_word(std::string_view code, std::size_t& at) {
  while (at < code.size() && !is_word_letter(code[at])) ++at;
  const std::size_t begin = at;
  while (at < code.size() && is_word_letter(code[at])) ++at;
  return code.substr(begin, at - begin);
}

/// The parentheses that open at `at`, after any space, with what they hold; `at` moves past them. Empty if none do.
std::string_view next_parentheses(std::string_view code, std::size_t& at) {
  const std::size_t open = code.find_first_not_of(" \t\r\n\\", at);
  if (open == kNowhere || code[open] != '(') return {};
  int depth = 0;
  for (std::size_t i = open; i < code.size(); ++i) {
    depth += static_cast<int>(code[i] == '(') - static_cast<int>(code[i] == ')');
    if (depth == 0) return code.substr(open, (at = i + 1) - open);
  }
  return {};
}

struct Definition {
  std::string_view name;
  std::string_view parameters;
  std::size_t body = 0;  ///< Just inside its brace.
};

std::vector<Definition> kernels_in(std::string_view code) {
  std::vector<Definition> kernels;
  for (std::size_t at = 0; at < code.size();) {
    const std::string_view word = next_word(code, at);
    if (word != "GF_KERNEL" && word != "__kernel" && word != "kernel" && word != "__global__") continue;
    const std::size_t brace = code.find_first_of("{;", at);
    if (brace == kNowhere || code[brace] == ';') continue;
    Definition found{.name = {}, .parameters = {}, .body = brace + 1};
    const std::string_view head = code.substr(0, brace);
    while (at < brace) {
      const std::string_view name = next_word(head, at);
      const std::string_view list = next_parentheses(head, at);
      if (list.empty() || name == "__attribute__" || name == "__launch_bounds__") continue;
      found.name = name;
      found.parameters = list.substr(1, list.size() - 2);
    }
    kernels.push_back(found);
  }
  return kernels;
}

std::string with_bindings(std::string_view text) {
  const std::string code = code_of(text);
  std::string result;
  std::size_t copied = 0;
  for (const Definition& kernel : kernels_in(code)) {
    result += text.substr(copied, kernel.body - copied);
    copied = kernel.body;
    for (std::size_t at = 0; at < kernel.parameters.size();) {
      const std::string_view macro = next_word(kernel.parameters, at);
      if (!macro.starts_with("GF_")) continue;
      std::string list(next_parentheses(kernel.parameters, at));
      std::ranges::replace_if(
          list, [](char letter) { return letter == '\n' || letter == '\r' || letter == '\\'; }, ' ');
      if (!list.empty()) result += fmt::format(" {}_BIND{}", macro, list);
    }
  }
  return result += text.substr(copied);
}

struct Directive {
  std::string_view name;
  std::string_view rest;
};

Directive directive_in(std::string_view line, std::string_view code) {
  if (!trimmed(code).starts_with('#')) return {};
  std::size_t at = 0;
  const std::string_view name = next_word(code, at);
  return {name, trimmed(line.substr(at, code.find_last_not_of(" \t\r") + 1 - at))};
}

const Header* included_header(const Directive& directive, std::span<const Header> headers, bool from_ours) {
  if (directive.name != "include" || directive.rest.size() < 2) return nullptr;
  const std::string_view path = directive.rest.substr(1, directive.rest.size() - 2);
  const auto found = std::ranges::find_if(headers, [&](const Header& header) {
    const std::string_view name = header.name;
    return name == path || (from_ours && name.substr(kOurFolder.size()) == path);
  });
  return found == headers.end() ? nullptr : &*found;
}

// NOLINTNEXTLINE(misc-no-recursion): no header is opened inside itself
void write_out(std::string_view text, std::string_view file, std::span<const Header> headers,
               std::vector<const Header*>& open, std::string& out) {
  const std::string code = code_of(text);
  const std::vector<std::string_view> lines = lines_of(text);
  const std::vector<std::string_view> code_lines = lines_of(code);
  out += fmt::format("#line 1 \"{}\"\n", file);
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const Directive directive = directive_in(lines[i], code_lines[i]);
    const Header* header = included_header(directive, headers, !open.empty());
    if (header == nullptr) {
      if (directive.name != "pragma" || directive.rest != "once") out += lines[i];
      out += '\n';
    } else if (std::ranges::find(open, header) == open.end()) {
      out += fmt::format("#ifndef GF_INCLUDED_{0}\n#define GF_INCLUDED_{0}\n", header - headers.data());
      open.push_back(header);
      write_out(header->text, header->name, headers, open, out);
      open.pop_back();
      out += "#endif\n";
    }
    // A header in a skipped branch adds lines, and its own `#line` is skipped with it.
    const bool ends_branch = directive.name == "endif" || directive.name == "else" || directive.name == "elif";
    if (header != nullptr || (ends_branch && !trimmed(lines[i]).ends_with('\\'))) {
      out += fmt::format("#line {} \"{}\"\n", i + 2, file);
    }
  }
}

}  // namespace

std::string flatten_for_opencl(const Source& source) {
  std::string out;
  for (const std::string& flag : source.flags) {
    if (!flag.starts_with("-D")) continue;
    const std::size_t equals = flag.find('=');
    out +=
        fmt::format("#define {} {}\n", flag.substr(2, equals - 2), equals == kNowhere ? "1" : flag.substr(equals + 1));
  }
  std::vector<const Header*> open;
  write_out(with_bindings(source.text), source.file_name, source.headers, open, out);
  return out;
}

std::string with_original_lines(std::string_view log, std::string_view flattened) {
  // What NVIDIA and Oclgrind call the text. A compiler that heeds `#line` names neither, unless the user's file is so
  // named.
  const std::string_view whole = log.find("<kernel>:") != kNowhere ? "<kernel>:" : "input.cl:";
  if (flattened.find(fmt::format("#line 1 \"{}\"", whole.substr(0, whole.size() - 1))) != kNowhere)
    return std::string(log);
  const std::vector<std::string_view> lines = lines_of(flattened);
  const auto take_number = [](std::string_view& text) {
    std::size_t number = 0;
    text.remove_prefix(std::from_chars(text.data(), text.data() + text.size(), number).ptr - text.data());
    return number;
  };
  std::string result;
  for (std::size_t at = log.find(whole); at != kNowhere; at = log.find(whole)) {
    result += log.substr(0, at);
    log.remove_prefix(at + whole.size());
    const std::size_t line = take_number(log);
    std::size_t mark = std::min(line, lines.size());  // Counted from 1, as `line` is.
    while (mark > 0 && !(lines[mark - 1].starts_with("#line ") && lines[mark - 1].ends_with('"'))) --mark;
    if (mark == 0) {
      result += fmt::format("<flags>:{}", line);
      continue;
    }
    std::string_view rest = lines[mark - 1].substr(std::string_view("#line ").size());
    const std::size_t first = take_number(rest);
    rest = trimmed(rest);
    result += fmt::format("{}:{}", rest.substr(1, rest.size() - 2), first + line - mark - 1);
  }
  return result += log;
}

std::vector<std::string> parameter_names(const Source& source) {
  const std::string code = code_of(source.text);
  const std::vector<Definition> kernels = kernels_in(code);
  const auto kernel = std::ranges::find(kernels, source.entry.substr(0, source.entry.find('<')), &Definition::name);
  if (kernel == kernels.end()) return {};
  std::vector<std::string> names;
  for (const std::string_view parameter : split_list(kernel->parameters)) {
    const std::string_view declared = parameter.substr(0, parameter.find_first_of("[="));
    std::string_view last;
    for (std::size_t at = 0; at < declared.size();) {
      if (const std::string_view word = next_word(declared, at); !word.empty()) last = word;
    }
    names.emplace_back(last);
  }
  return names;
}

bool reads_own_files(const Source& source) {
  const auto adds_files = [](const std::string& flag) {
    return flag.starts_with("-I") || flag.find("-include") != kNowhere;
  };
  if (std::ranges::any_of(source.flags, adds_files)) return true;
  const std::string code = code_of(source.text);
  const std::vector<std::string_view> lines = lines_of(source.text);
  const std::vector<std::string_view> code_lines = lines_of(code);
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const Directive directive = directive_in(lines[i], code_lines[i]);
    if (directive.name != "include" || included_header(directive, source.headers, false) != nullptr) continue;
    if (!directive.rest.starts_with('<') || directive.rest.starts_with("</")) return true;
  }
  return false;
}

std::vector<std::string_view> split_list(std::string_view list) {
  std::vector<std::string_view> parts;
  std::size_t begin = 0;
  int depth = 0;
  for (std::size_t i = 0; i < list.size(); ++i) {
    depth += static_cast<int>(list[i] == '(' || list[i] == '<') - static_cast<int>(list[i] == ')' || list[i] == '>');
    if (depth != 0 || list[i] != ',') continue;
    parts.push_back(trimmed(list.substr(begin, i - begin)));
    begin = i + 1;
  }
  if (const std::string_view last = trimmed(list.substr(begin)); !last.empty()) parts.push_back(last);
  return parts;
}

}  // namespace gpuferry::detail
