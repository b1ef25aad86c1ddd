#include "kernel/disk_cache.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <tuple>

#include "core/fail.hpp"
#include "core/settings.hpp"

// An entry is a checksum of the rest, its whole key, and the kernel. It is written under another name and renamed, so
// readers need no lock, and the checksum finds what a crash left half written.

namespace gpuferry::detail {
namespace {

constexpr std::uint64_t kDefaultLimit = std::uint64_t{256} << 20;
constexpr std::string_view kSuffix = ".gfkernel";

/// FNV-1a, which unlike `std::hash` is the same in every build.
std::uint64_t digest(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash;
}

void put(std::string& out, std::uint64_t number) { out.append(reinterpret_cast<const char*>(&number), sizeof number); }

void put(std::string& out, std::string_view text) {
  put(out, text.size());
  out += text;
}

/// Undoes `put`. Past the end it gives zeros and empty texts.
struct Reader {
  std::string_view rest;

  std::string_view take(std::size_t size) {
    const std::string_view part = rest.substr(0, size);
    rest.remove_prefix(part.size());
    return part;
  }

  std::uint64_t number() {
    std::uint64_t value = 0;
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  std::string text() { return std::string(take(number())); }
};

std::string variable(const char* name) {
  const char* value = std::getenv(name);  // We never set one.
  return value == nullptr ? "" : value;
}

void make_folders(const std::string& path) {
  for (std::size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    mkdir(path.substr(0, end).c_str(), S_IRWXU);
  }
}

}  // namespace

DiskCache DiskCache::from_environment() {
  const std::string limit_text = variable("GPUFERRY_CACHE_LIMIT");
  const std::optional<std::size_t> limit = limit_text.empty() ? kDefaultLimit : parse_size(limit_text);
  if (!limit) {
    fail(ErrorCode::InvalidArgument, "GPUFERRY_CACHE_LIMIT is {}, not a size such as 256M", in_quotes(limit_text));
  }
  if (std::string chosen = variable("GPUFERRY_CACHE_DIR"); !chosen.empty()) return {std::move(chosen), *limit};
  if (const std::string base = variable("XDG_CACHE_HOME"); base.starts_with('/')) return {base + "/gpuferry", *limit};
  const std::string home = variable("HOME");
  return {home.empty() ? "" : home + "/.cache/gpuferry", *limit};
}

std::optional<Compiled> DiskCache::find(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const int descriptor = open(path_of(key).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return std::nullopt;
  const std::unique_ptr<const int, void (*)(const int*)> closer(&descriptor, [](const int* open) { close(*open); });
  // An entry is code that we will run, so another user's is not trusted.
  struct stat facts{};
  if (fstat(descriptor, &facts) != 0 || !S_ISREG(facts.st_mode) || facts.st_uid != geteuid() ||
      static_cast<std::uint64_t>(facts.st_size) > limit_) {
    return std::nullopt;
  }
  std::string bytes(facts.st_size, '\0');
  if (read(descriptor, bytes.data(), bytes.size()) != facts.st_size) return std::nullopt;

  Reader reader{bytes};
  const std::uint64_t checksum = reader.number();
  if (checksum != digest(reader.rest) || reader.text() != key) return std::nullopt;
  Compiled compiled{.image = reader.text(), .symbol = reader.text(), .log = reader.text()};
  while (!reader.rest.empty()) {
    compiled.parameters.push_back({.kind = static_cast<Parameter::Kind>(reader.number()),
                                   .name = reader.text(),
                                   .type = reader.text(),
                                   .size = reader.number(),
                                   .is_const = reader.number() != 0});
  }
  futimens(descriptor, nullptr);
  return compiled;
}

void DiskCache::store(std::string_view key, const Compiled& compiled) const {
  std::string body;
  for (const std::string_view text : {key, {compiled.image}, {compiled.symbol}, {compiled.log}}) put(body, text);
  for (const Parameter& parameter : compiled.parameters) {
    put(body, static_cast<std::uint64_t>(parameter.kind));
    put(body, parameter.name);
    put(body, parameter.type);
    put(body, parameter.size);
    put(body, static_cast<std::uint64_t>(parameter.is_const));
  }
  std::string bytes;
  put(bytes, digest(body));
  bytes += body;
  if (folder_.empty() || bytes.size() > limit_) return;

  make_folders(folder_);
  // It has the suffix too, so that one left by a killed process is evicted like any other.
  std::string draft = fmt::format("{}/draft-XXXXXX{}", folder_, kSuffix);
  const int descriptor = mkostemps(draft.data(), kSuffix.size(), O_CLOEXEC);
  if (descriptor < 0) return;
  const bool is_written = write(descriptor, bytes.data(), bytes.size()) == std::ssize(bytes);
  if (close(descriptor) != 0 || !is_written || std::rename(draft.c_str(), path_of(key).c_str()) != 0) {
    unlink(draft.c_str());
  }
  evict();
}

std::string DiskCache::path_of(std::string_view key) const {
  return fmt::format("{}/{:016x}{}", folder_, digest(key), kSuffix);
}

void DiskCache::evict() const {
  const std::unique_ptr<DIR, void (*)(DIR*)> folder(opendir(folder_.c_str()), [](DIR* open) { closedir(open); });
  if (!folder) return;
  std::vector<std::tuple<std::int64_t, std::int64_t, std::uint64_t, std::string>> entries;
  std::uint64_t total = 0;
  while (const dirent* entry = readdir(folder.get())) {  // The stream is ours alone.
    const std::string name = static_cast<const char*>(entry->d_name);
    struct stat facts{};
    if (!name.ends_with(kSuffix) || fstatat(dirfd(folder.get()), name.c_str(), &facts, AT_SYMLINK_NOFOLLOW) != 0)
      continue;
    entries.emplace_back(facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec, facts.st_size, name);
    total += facts.st_size;
  }
  std::ranges::sort(entries);
  for (const auto& [seconds, nanoseconds, size, name] : entries) {
    if (total <= limit_) break;
    unlinkat(dirfd(folder.get()), name.c_str(), 0);
    total -= size;
  }
}

std::string cache_key(std::string_view compiler, const Source& source) {
  std::string key;
  for (const std::string_view text :
       {{"gpuferry " GPUFERRY_VERSION}, compiler, source.text, source.entry, source.file_name}) {
    put(key, text);
  }
  put(key, source.flags.size());
  for (const std::string& flag : source.flags) put(key, flag);
  for (const Header& header : source.headers) {
    put(key, header.name);
    put(key, digest(header.text));
  }
  return key;
}

}  // namespace gpuferry::detail
