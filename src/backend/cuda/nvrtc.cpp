#include "backend/cuda/nvrtc.hpp"

#include <cxxabi.h>
#include <glob.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>

#include "backend/shared_library.hpp"
#include "backend/source_text.hpp"
#include "core/process.hpp"

namespace gpuferry::detail::cuda {

/// Declared here because NVRTC's header is a package of its own, which a build should not need. 0 is success.
struct Nvrtc::Api {
  using Size = int (*)(void*, std::size_t*);
  using Text = int (*)(void*, char*);

  int (*version)(int*, int*) = nullptr;
  int (*chip_count)(int*) = nullptr;
  int (*chips)(int*) = nullptr;
  const char* (*error_text)(int) = nullptr;
  int (*create)(void**, const char*, const char*, int, const char* const*, const char* const*) = nullptr;
  int (*destroy)(void**) = nullptr;
  int (*add_name)(void*, const char*) = nullptr;
  int (*lowered_name)(void*, const char*, const char**) = nullptr;
  int (*compile)(void*, int, const char* const*) = nullptr;
  Size log_size = nullptr, cubin_size = nullptr, ptx_size = nullptr;
  Text log = nullptr, cubin = nullptr, ptx = nullptr;

  void check(int result) const {
    if (result != 0) fail(ErrorCode::Driver, "NVRTC failed: {}", error_text(result));
  }

  std::string read(void* program, Size get_size, Text get_text) const {
    std::size_t size = 0;
    check(get_size(program, &size));
    std::string text(size, '\0');
    if (size > 0) check(get_text(program, text.data()));
    return text;
  }

  std::string lowered(void* program, const std::string& expression) const {
    const char* name = nullptr;
    check(lowered_name(program, expression.c_str(), &name));
    return name;
  }

  /// The newest chip that it knows, up to `chip`.
  [[nodiscard]] int target_for(int chip) const {
    int count = 0;
    check(chip_count(&count));
    std::vector<int> known(count);
    check(chips(known.data()));
    std::erase_if(known, [&](int other) { return other > chip; });
    if (known.empty())
      fail(ErrorCode::Unsupported, "this NVRTC no longer compiles for sm_{}: install an older one", chip);
    return std::ranges::max(known);
  }
};

namespace {

/// The driver knows only the sizes of a kernel's parameters. Their types are spelled out in the symbol of an instance
/// of `gf_signature`.
constexpr Header kReflection{"gpuferry_signature.h", R"(
template <class gf_type, int gf_size, bool gf_is_enum> struct gf_parameter {};
template <class... gf_types> struct gf_list {};
template <class... gf_types>
__device__ gf_list<gf_parameter<gf_types, sizeof(gf_types), __is_enum(gf_types)>...> gf_list_of(void (*)(gf_types...));
template <class gf_type> __global__ void gf_signature() {}
)"};

/// Reads "gf_parameter<float const*, 8, false>".
Parameter parse_parameter(std::string_view text) {
  const std::size_t open = text.find('<') + 1;
  const std::vector<std::string_view> parts = split_list(text.substr(open, text.rfind('>') - open));
  std::string_view type = parts.at(0);
  Parameter parameter{.size = std::stoul(std::string(parts.at(1)))};
  const auto strip = [&](std::string_view suffix) {
    const bool has = type.ends_with(suffix);
    if (has) type.remove_suffix(suffix.size());
    return has;
  };
  strip(" restrict");
  if (strip("*")) {
    parameter.kind = Parameter::Kind::Array;
    strip(" volatile");
    parameter.is_const = strip(" const");
  }
  parameter.type = parts.at(2) == "true" ? fmt::format("gf_i{}", parameter.size * 8) : std::string(type);
  return parameter;
}

std::vector<Parameter> parse_signature(const std::string& symbol, const Source& source) {
  const std::unique_ptr<char, void (*)(void*)> plain(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
                                                     std::free);
  if (!plain) fail(ErrorCode::Unsupported, "the parameter types in {} cannot be read", symbol);
  std::string_view text = plain.get();  // "void gf_signature<gf_list<...> >()"
  text = text.substr(0, text.rfind('>', text.rfind('>') - 1));
  text.remove_prefix(text.find('<', text.find('<') + 1) + 1);
  std::vector<Parameter> parameters;
  for (const std::string_view part : split_list(text)) parameters.push_back(parse_parameter(part));
  if (const auto names = parameter_names(source); names.size() == parameters.size()) {
    for (std::size_t i = 0; i < names.size(); ++i) parameters[i].name = names[i];
  }
  return parameters;
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);  // We never set one.
  return value == nullptr ? "" : value;
}

std::string find_library(int driver_major) {
  if (std::string chosen = variable("GPUFERRY_NVRTC"); !chosen.empty()) {
    if (dlopen(chosen.c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr) return chosen;
    // Glibc keeps the message for each thread.
    fail(ErrorCode::Unsupported, "GPUFERRY_NVRTC names a library that does not load: {}", dlerror());
  }
  std::vector<std::string> folders{""};
  for (const std::string& root : {variable("CUDA_HOME"), variable("CUDA_PATH"), variable("CONDA_PREFIX"),
                                  std::string("/usr/local/cuda"), std::string("/opt/cuda")}) {
    if (!root.empty()) folders.insert(folders.end(), {root + "/lib64/", root + "/lib/"});
  }
  for (const std::string& folder : compiler_folders()) folders.push_back(folder + "/");
  for (int major = driver_major; major >= 12; --major) {
    for (const std::string& folder : folders) {
      std::string path = fmt::format("{}libnvrtc.so.{}", folder, major);
      if (dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr) return path;
    }
  }
  fail(ErrorCode::Unsupported,
       "compiling CUDA source needs NVRTC of version 12 or later and no newer than the driver's {}, and libnvrtc.so is "
       "not on the library path, in a CUDA toolkit or in a Python package: install the toolkit, run `pip install {}`, "
       "or set GPUFERRY_NVRTC to the file",
       driver_major, driver_major > 12 ? "nvidia-cuda-nvrtc" : "nvidia-cuda-nvrtc-cu12");
}

/// NVRTC asks for this companion by its bare name, which finds nothing outside the library path.
void load_builtins(const std::string& folder) {
  glob_t found{};
  // Only ~ makes it unsafe.
  if (glob((folder + "/libnvrtc-builtins.so.*").c_str(), 0, nullptr, &found) == 0) {
    for (const char* path : std::span(found.gl_pathv, found.gl_pathc)) dlopen(path, RTLD_NOW | RTLD_LOCAL);
  }
  globfree(&found);
}

}  // namespace

const Nvrtc& Nvrtc::get(int driver_major) {
  static const auto* const instance = new Nvrtc(driver_major);
  return *instance;
}

Nvrtc::Nvrtc(int driver_major) {
  const std::string path = find_library(driver_major);
  const SharedLibrary library(path.c_str(), "NVRTC");
  Api api;
  library.require(api.version, "nvrtcVersion");
  library.require(api.chip_count, "nvrtcGetNumSupportedArchs");
  library.require(api.chips, "nvrtcGetSupportedArchs");
  library.require(api.error_text, "nvrtcGetErrorString");
  library.require(api.create, "nvrtcCreateProgram");
  library.require(api.destroy, "nvrtcDestroyProgram");
  library.require(api.add_name, "nvrtcAddNameExpression");
  library.require(api.lowered_name, "nvrtcGetLoweredName");
  library.require(api.compile, "nvrtcCompileProgram");
  library.require(api.log_size, "nvrtcGetProgramLogSize");
  library.require(api.log, "nvrtcGetProgramLog");
  library.require(api.cubin_size, "nvrtcGetCUBINSize");
  library.require(api.cubin, "nvrtcGetCUBIN");
  library.require(api.ptx_size, "nvrtcGetPTXSize");
  library.require(api.ptx, "nvrtcGetPTX");
  api_ = std::make_shared<const Api>(api);

  Dl_info place{};
  const std::string file = dladdr(reinterpret_cast<void*>(api.version), &place) != 0 ? place.dli_fname : path;
  const std::string folder = file.substr(0, file.rfind('/'));
  load_builtins(folder);
  struct stat facts{};
  for (const char* include : {"/../include", "/../../cuda_runtime/include"}) {
    if (stat((folder + include + "/cuda_fp16.h").c_str(), &facts) == 0) include_flag_ = "-I" + folder + include;
  }
  int major = 0;
  int minor = 0;
  api.check(api.version(&major, &minor));
  // Patch releases report the same version.
  const auto size = stat(file.c_str(), &facts) == 0 ? facts.st_size : 0;
  identity_ = fmt::format("NVRTC {}.{}, {}, {} bytes", major, minor, file, size);
}

Compiled Nvrtc::compile(const Source& source, int chip) const {
  const RunningCompiler running;
  const Api& api = *api_;
  std::vector<const char*> names{kReflection.name};
  std::vector<const char*> texts{kReflection.text};
  for (const Header& header : source.headers) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  void* program = nullptr;
  api.check(api.create(&program, std::string(source.text).c_str(), std::string(source.file_name).c_str(),
                       static_cast<int>(names.size()), texts.data(), names.data()));
  const std::unique_ptr<void*, int (*)(void**)> owner(&program, api.destroy);

  const std::string entry(source.entry);
  const std::string signature = fmt::format("gf_signature<decltype(gf_list_of({}))>", entry);
  api.check(api.add_name(program, entry.c_str()));
  api.check(api.add_name(program, signature.c_str()));

  const auto has_flag = [&](std::string_view brief, std::string_view full) {
    return std::ranges::any_of(source.flags,
                               [&](const auto& f) { return f.starts_with(brief) || f.starts_with(full); });
  };
  const int target = api.target_for(chip);
  const std::string architecture = fmt::format("-arch={}_{}", target == chip ? "sm" : "compute", target);
  std::vector<const char*> flags{"--pre-include=gpuferry_signature.h"};
  if (!has_flag("-arch", "--gpu-architecture")) flags.push_back(architecture.c_str());
  if (!has_flag("-std", "--std")) flags.push_back("-std=c++20");
  for (const std::string& flag : source.flags) flags.push_back(flag.c_str());
  if (!include_flag_.empty()) flags.push_back(include_flag_.c_str());

  const int result = api.compile(program, static_cast<int>(flags.size()), flags.data());
  Compiled compiled{.log = std::string(trimmed(api.read(program, api.log_size, api.log)))};
  if (result != 0) {
    // NVRTC looks our two names up in a file of its own, after the user's.
    const auto lines = lines_of(compiled.log);
    const auto first = std::ranges::find_if(lines, [](auto line) { return line.find("error") != line.npos; });
    if (first != lines.end() && first->starts_with("__nv_name_map")) {
      fail(ErrorCode::InvalidArgument, "the source has no kernel named {} ({})", in_quotes(entry),
           first->substr(first->find("error")));
    }
    fail_to_compile(source, compiled.log.empty() ? api.error_text(result) : compiled.log);
  }
  compiled.image = api.read(program, api.cubin_size, api.cubin);
  if (compiled.image.empty()) compiled.image = api.read(program, api.ptx_size, api.ptx);
  compiled.symbol = api.lowered(program, entry);
  compiled.parameters = parse_signature(api.lowered(program, signature), source);
  return compiled;
}

}  // namespace gpuferry::detail::cuda
