#include "load_command.hpp"

#include <arrow/table.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "gpuferry/arrow_io.hpp"
#include "gpuferry/error.hpp"
#include "gpuferry/transfer.hpp"
#include "head.hpp"
#include "output.hpp"
#include "progress.hpp"
#include "text.hpp"
#include "verify.hpp"

namespace gpuferry::cli {
namespace {

/// Runs one step under a progress line, which is gone before the caller prints.
template <class Body>
auto step(std::string label, double& seconds, const Body& body) {
  Progress progress(std::move(label));
  auto result = body([&](double done) { progress.update(done); });
  seconds = progress.seconds();
  return result;
}

/// Refuses, before the long work, a format that we do not write, and a file that the report would be mixed into.
void check_output(const std::string& path) {
  arrow_io::output_format(path);
  struct stat file{};
  struct stat report{};
  if (::stat(path.c_str(), &file) == 0 && ::fstat(STDOUT_FILENO, &report) == 0 && !S_ISCHR(file.st_mode) &&
      file.st_dev == report.st_dev && file.st_ino == report.st_ino) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("write('{}'): it is standard output, where the report goes", path));
  }
}

/// The steps of one run. Each prints its line as it ends, or for `--json` adds to the one document.
class Load {
 public:
  explicit Load(const LoadOptions& options) : options_(options) {}

  void run() {
    if (options_.out) check_output(*options_.out);
    const Device device = open();
    const auto original = read();
    const Table sent = convert(*original);
    describe(sent);

    const Table there = transfer("upload", "Uploading", [&] { return to_device(sent, device); });
    const Table back = transfer("download", "Downloading", [&] { return to_host(there); });

    report_["verified"] = options_.verify;
    if (options_.verify) verify(*original, sent, back);
    if (options_.out) write(back);
    if (!device.info().is_gpu) {
      const std::string note = device.name() + " is not a GPU: this shows function, not speed";
      report_["note"] = note;
      say("note", note);
    }
    if (options_.head) head(back);
    if (options_.json) print_json(report_);
  }

 private:
  void say(std::string_view topic, std::string_view text) const {
    if (!options_.json) print(fmt::format("{:<10}{}\n", topic, printable(text)));
  }

  /// Opening a context takes longer than most transfers, so it is timed and shown apart from them.
  Device open() {
    double seconds = 0;
    Device device = step("Opening the device", seconds, [&](const auto& /*progress*/) {
      Device chosen = options_.device ? Device(*options_.device) : Device();
      std::ignore = chosen.native_context();
      return chosen;
    });
    report_["device"] = as_json(device.info());
    report_["open_seconds"] = seconds;
    say("device", fmt::format("{} ({}), opened in {}", device.name(), device.info().model, seconds_text(seconds)));
    return device;
  }

  std::shared_ptr<arrow::Table> read() {
    double seconds = 0;
    const auto contents = step("Reading", seconds, [&](const auto& progress) {
      return arrow_io::read_arrow(options_.file, {.progress = progress});
    });
    const std::string_view format = arrow_io::format_name(contents.format);
    report_["file"] = options_.file;
    report_["format"] = format;
    report_["read_seconds"] = seconds;
    say("file", fmt::format("{} ({}), read and validated in {}", options_.file, format, seconds_text(seconds)));
    return contents.table;
  }

  [[nodiscard]] Table convert(const arrow::Table& original) const try {
    return arrow_io::from_arrow(original);
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("read('{}'): {}", options_.file, error.what()));
  }

  void describe(const Table& table) {
    report_["rows"] = table.num_rows();
    report_["batches"] = table.num_batches();
    Json& columns = report_["columns"] = Json::array();
    const Schema schema = table.schema();
    for (std::size_t index = 0; index < schema.num_children(); ++index) {
      const Schema field = schema.child(index);
      columns.push_back({{"name", field.name()}, {"type", field.type_name()}, {"nullable", field.nullable()}});
    }
    say("table", fmt::format("{}, {}, {}", counted(table.num_rows(), "row", "rows"),
                             counted(static_cast<std::int64_t>(table.num_columns()), "column", "columns"),
                             counted(static_cast<std::int64_t>(table.num_batches()), "batch", "batches")));
  }

  template <class Move>
  Table transfer(const char* topic, const char* label, const Move& move) {
    double seconds = 0;
    Table result = step(label, seconds, [&](const auto& /*progress*/) { return move(); });
    report_[topic] = as_json(*result.receipt());
    say(topic, result.receipt()->summary());
    return result;
  }

  void verify(const arrow::Table& original, const Table& sent, const Table& back) const {
    double seconds = 0;
    const auto difference = step("Verifying", seconds, [&](const auto& progress) -> std::optional<std::string> {
      if (sent.schema() != back.schema()) return "the schema differs";
      return first_difference(original, *arrow_io::to_arrow(back), progress);
    });
    if (difference) {
      throw Error(ErrorCode::InvalidData,
                  fmt::format("verify('{}'): what came back is not what was sent: {}", options_.file, *difference));
    }
    say("verified", "the schema and every value came back bit for bit");
  }

  void write(const Table& table) {
    double seconds = 0;
    const std::string_view format = step("Writing", seconds, [&](const auto& progress) {
      arrow_io::write(table, *options_.out, {.progress = progress});
      return arrow_io::format_name(arrow_io::output_format(*options_.out));
    });
    report_["out"] = {{"file", *options_.out}, {"format", format}, {"seconds", seconds}};
    say("wrote", fmt::format("{} ({}) in {}", *options_.out, format, seconds_text(seconds)));
  }

  void head(const Table& table) {
    const auto rows = arrow_io::to_arrow(table)->Slice(0, *options_.head);
    if (options_.json) {
      report_["head"] = rows_json(*rows);
    } else {
      print(fmt::format("\n{}", rows_text(*rows, table.schema())));
    }
  }

  const LoadOptions& options_;
  Json report_;
};

}  // namespace

void run_load(const LoadOptions& options) { Load(options).run(); }

}  // namespace gpuferry::cli
