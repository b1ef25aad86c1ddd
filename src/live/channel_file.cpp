#include "live/channel_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <system_error>

#include "core/fail.hpp"

namespace gpuferry::detail {
namespace {

class ChannelFile {
 public:
  explicit ChannelFile(const std::filesystem::path& path)
      : name_(path.string()), file_(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666)) {
    if (file_ < 0) fail_to("open", errno);
  }
  ~ChannelFile() { close(file_); }
  ChannelFile(const ChannelFile&) = delete;
  ChannelFile& operator=(const ChannelFile&) = delete;

  void append(std::string_view bytes) {
    const std::scoped_lock lock(mutex_);
    for (std::string_view rest = bytes; !rest.empty();) {
      const ssize_t written = write(file_, rest.data(), rest.size());
      if (written >= 0) {
        rest.remove_prefix(static_cast<std::size_t>(written));
      } else if (const int error = errno; error != EINTR) {
        // A pipe or a device cannot be cut, and the write's error is the one to tell.
        [[maybe_unused]] const int cut = ftruncate(file_, size_);
        fail_to("write to", error);
      }
    }
    size_ += std::ssize(bytes);
  }

 private:
  [[noreturn]] void fail_to(const char* verb, int error) const {
    fail(ErrorCode::Io, "cannot {} {}: {}", verb, in_quotes(std::string_view(name_)),
         std::generic_category().message(error));
  }

  std::string name_;
  int file_;
  std::mutex mutex_;
  off_t size_ = 0;
};

}  // namespace

RawChannel::RawCallback file_writer(const std::filesystem::path& path, bool has_strings, const Device& device) {
  return [file = std::make_shared<ChannelFile>(path), has_strings, device](const RawChannel::RawBatch& batch,
                                                                           std::size_t /*reader*/) {
    in_operation("Channel", device.name(), [&] {
      if (!has_strings) return file->append({reinterpret_cast<const char*>(batch.data()), batch.size()});
      std::string joined;
      for (const std::string_view string : std::span(reinterpret_cast<const std::string_view*>(batch.data()),
                                                     batch.size() / sizeof(std::string_view))) {
        joined += string;
      }
      file->append(joined);
    });
  };
}

}  // namespace gpuferry::detail
