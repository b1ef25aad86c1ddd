#include <algorithm>
#include <sstream>

#include "backend/opencl/opencl_kernel.hpp"
#include "backend/source_text.hpp"

namespace gpuferry::detail {
namespace opencl {
namespace {

constexpr std::string_view kDescribeParameters = "-cl-kernel-arg-info";

/// With that flag, NVIDIA's assembler refuses a program in which any kernel has no parameters.
constexpr std::string_view kEmptyDescription = "Parsing error near '}'";

/// The driver's parameter at `index`.
Parameter read_parameter(cl_kernel kernel, cl_uint index) {
  const auto query = [&](cl_kernel object, cl_uint which, std::size_t size, void* value, std::size_t* needed) {
    return kernel_driver().argument_info(object, index, which, size, value, needed);
  };
  Parameter parameter{.name = text_info(query, kernel, CL_KERNEL_ARG_NAME),
                      .type = text_info(query, kernel, CL_KERNEL_ARG_TYPE_NAME)};
  if (parameter.type.empty()) fail(ErrorCode::Unsupported, "the driver does not describe a kernel's parameters");
  if (!parameter.type.ends_with('*')) {
    if (const auto number = number_named(parameter.type)) parameter.size = number->item_size();
    return parameter;
  }
  parameter.type = trimmed(parameter.type.substr(0, parameter.type.size() - 1));
  const auto space = info<cl_uint>(query, kernel, CL_KERNEL_ARG_ADDRESS_QUALIFIER);
  parameter.kind = space == CL_KERNEL_ARG_ADDRESS_LOCAL ? Parameter::Kind::Local : Parameter::Kind::Buffer;
  parameter.is_const = space == CL_KERNEL_ARG_ADDRESS_CONSTANT ||
                       (info<cl_bitfield>(query, kernel, CL_KERNEL_ARG_TYPE_QUALIFIER) & CL_KERNEL_ARG_TYPE_CONST) != 0;
  return parameter;
}

/// Joins what GF_ARRAY and GF_HANDLE took apart.
std::vector<Parameter> read_parameters(cl_kernel kernel) {
  const auto count = info<cl_uint>(kernel_driver().kernel_info, kernel, CL_KERNEL_NUM_ARGS);
  std::vector<Parameter> parameters;
  for (cl_uint i = 0; i < count; ++i) {
    Parameter parameter = read_parameter(kernel, i);
    const std::string name = parameter.name.substr(0, parameter.name.rfind("_gf_"));
    if (parameter.name.ends_with("_gf_buffer")) {
      parameter.kind = Parameter::Kind::Array;
      parameter.name = name;
      i += 1;
    } else if (parameter.name.ends_with("_gf_shared")) {
      i += 2;
      const std::string type = read_parameter(kernel, i).name.substr((name + "_gf_is_").size());
      parameter = {.kind = Parameter::Kind::Handle, .name = name, .type = type};
    }
    parameters.push_back(std::move(parameter));
  }
  return parameters;
}

class OpenClCompiler final : public Compiler {
 public:
  OpenClCompiler(cl_context context, cl_device_id device) : context_(context), device_(device) {}

  [[nodiscard]] std::string identity() const override {
    return fmt::format("{}; {}; {}; {}", about_platform(CL_PLATFORM_VERSION), about(CL_DRIVER_VERSION),
                       about(CL_DEVICE_NAME), about(CL_DEVICE_VERSION));
  }

  [[nodiscard]] Abilities abilities() const override {
    cl_device_fp_config doubles = 0;  // An old device without them refuses the question.
    driver().device_info(device_, CL_DEVICE_DOUBLE_FP_CONFIG, sizeof doubles, &doubles, nullptr);
    Abilities found{doubles != 0, info<std::size_t>(driver().device_info, device_, CL_DEVICE_MAX_WORK_GROUP_SIZE)};
    const auto singles = info<cl_device_fp_config>(driver().device_info, device_, CL_DEVICE_SINGLE_FP_CONFIG);
    if ((singles & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0)
      found.exact_flags = {"-cl-fp32-correctly-rounded-divide-sqrt"};
    found.most_parameter_bytes = info<std::size_t>(driver().device_info, device_, CL_DEVICE_MAX_PARAMETER_SIZE);
    found.array_parameter_bytes = 16;  // A buffer and an offset.
    found.simulates_gpu = about_platform(CL_PLATFORM_NAME).starts_with("Oclgrind");
    return found;
  }

  Compiled compile(const Source& source) override {
    const RunningCompiler running;
    std::string text = flatten_for_opencl(source);
    const std::string flags = flags_for(source);
    cl_int status = CL_SUCCESS;
    OwnedProgram program = build(text, flags, status);
    if (status == CL_BUILD_PROGRAM_FAILURE && log_of(program.get()).find(kEmptyDescription) != std::string::npos) {
      program = build_with_bare_kernels(source.entry, text, flags, status);
    }
    Compiled compiled{.symbol = std::string(source.entry), .log = with_original_lines(log_of(program.get()), text)};
    if (status == CL_BUILD_PROGRAM_FAILURE) fail_to_compile(source, compiled.log);
    if (status == CL_INVALID_BUILD_OPTIONS) {
      fail(ErrorCode::InvalidArgument, "the compiler refuses the flags {}: {}", in_quotes(flags), compiled.log);
    }
    check(status, "compiling the kernel");
    OwnedKernel kernel(driver().create_kernel(program.get(), compiled.symbol.c_str(), &status));
    if (status == CL_INVALID_KERNEL_NAME) {
      compiled.symbol.insert(0, "_cl_");  // PoCL renames what shares its name with a built-in function.
      kernel.reset(driver().create_kernel(program.get(), compiled.symbol.c_str(), &status));
    }
    if (status == CL_INVALID_KERNEL_NAME) {
      fail(ErrorCode::InvalidArgument, "the source has no kernel named {}, only {}", in_quotes(source.entry),
           in_quotes(text_info(kernel_driver().program_info, program.get(), CL_PROGRAM_KERNEL_NAMES)));
    }
    check(status, "compiling the kernel");
    compiled.parameters = read_parameters(kernel.get());
    resolve_types(compiled.parameters, text, flags);
    compiled.image = binary_of(program.get());
    return compiled;
  }

  std::unique_ptr<DriverKernel> load(const Compiled& compiled) override {
    const RunningCompiler running;
    const std::size_t size = compiled.image.size();
    const auto* image = reinterpret_cast<const unsigned char*>(compiled.image.data());
    cl_int status = CL_SUCCESS;
    const OwnedProgram program(
        kernel_driver().create_from_binary(context_, 1, &device_, &size, &image, nullptr, &status));
    check(status, "loading the kernel");
    check(driver().build_program(program.get(), 1, &device_, "", nullptr, nullptr), "loading the kernel");
    OwnedKernel kernel(driver().create_kernel(program.get(), compiled.symbol.c_str(), &status));
    check(status, "loading the kernel");
    return std::make_unique<OpenClKernel>(std::move(kernel), device_, compiled.parameters);
  }

 private:
  [[nodiscard]] std::string about(cl_uint which) const { return text_info(driver().device_info, device_, which); }

  [[nodiscard]] std::string about_platform(cl_uint which) const {
    return text_info(driver().platform_info, info<cl_platform_id>(driver().device_info, device_, CL_DEVICE_PLATFORM),
                     which);
  }

  /// The newest language that the device has, since older ones lack the atomics that reach the host.
  [[nodiscard]] std::string flags_for(const Source& source) const {
    std::string flags(kDescribeParameters);
    for (const std::string& flag : source.flags) {
      if (!flag.starts_with("-D")) flags += " " + flag;
    }
    if (flags.find("-cl-std=") != std::string::npos) return flags;
    if (about(CL_DEVICE_VERSION).starts_with("OpenCL 3")) return flags + " -cl-std=CL3.0";
    return flags + (about(CL_DEVICE_OPENCL_C_VERSION).starts_with("OpenCL C 2") ? " -cl-std=CL2.0" : " -cl-std=CL1.2");
  }

  OwnedProgram build(const std::string& text, const std::string& flags, cl_int& status) const {
    const char* pointer = text.c_str();
    OwnedProgram program(driver().create_program(context_, 1, &pointer, nullptr, &status));
    check(status, "compiling the kernel");
    status = driver().build_program(program.get(), 1, &device_, flags.c_str(), nullptr, nullptr);
    return program;
  }

  /// An entry with no parameters needs no description. Otherwise macros in `text` give one to each kernel that has
  /// none.
  OwnedProgram build_with_bare_kernels(std::string_view entry, std::string& text, const std::string& flags,
                                       cl_int& status) const {
    OwnedProgram undescribed = build(text, flags.substr(kDescribeParameters.size()), status);
    if (status != CL_SUCCESS) return undescribed;
    std::istringstream names(text_info(kernel_driver().program_info, undescribed.get(), CL_PROGRAM_KERNEL_NAMES));
    std::string macros;
    for (std::string name; std::getline(names, name, ';');) {
      const OwnedKernel kernel(driver().create_kernel(undescribed.get(), name.c_str(), &status));
      check(status, "compiling the kernel");
      if (info<cl_uint>(kernel_driver().kernel_info, kernel.get(), CL_KERNEL_NUM_ARGS) != 0) continue;
      if (name == entry) return undescribed;
      macros += fmt::format("#define {0}(gf_nothing) {0}(int gf_unused)\n", name);
    }
    return build(text.insert(0, macros), flags, status);
  }

  [[nodiscard]] std::string log_of(cl_program program) const {
    const auto query = [&](cl_program object, cl_uint which, std::size_t size, void* value, std::size_t* needed) {
      return kernel_driver().build_info(object, device_, which, size, value, needed);
    };
    return std::string(trimmed(text_info(query, program, CL_PROGRAM_BUILD_LOG)));
  }

  /// The driver gives only the name of a struct or a typedef. The compiler knows more, and a second build has it say
  /// so as the required block of an empty kernel. If it cannot, those parameters take bytes and no numbers.
  void resolve_types(std::vector<Parameter>& parameters, std::string text, const std::string& flags) const {
    static constexpr std::array kNumbers{"char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "float"};
    std::vector<Parameter*> unknown;
    for (Parameter& parameter : parameters) {
      if (parameter.kind != Parameter::Kind::Value || parameter.size != 0) continue;
      // The compiler classifies a floating-point type as 8, which finds `double` on devices that cannot name it.
      std::string which = fmt::format("__builtin_classify_type(*({}*)0) == 8 && sizeof({}) == 8 ? {} : 1",
                                      parameter.type, parameter.type, kNumbers.size() + 2);
      for (std::size_t i = 0; i < kNumbers.size(); ++i) {
        which =
            fmt::format("__builtin_types_compatible_p({}, {}) ? {} : {}", parameter.type, kNumbers.at(i), i + 2, which);
      }
      text += fmt::format(
          "__kernel __attribute__((reqd_work_group_size(sizeof({}), {}, 1))) void gf_probe_{}(int n) {{}}\n",
          parameter.type, which, unknown.size());
      unknown.push_back(&parameter);
    }
    if (unknown.empty()) return;
    cl_int status = CL_SUCCESS;
    const OwnedProgram program = build(text, flags, status);
    for (std::size_t i = 0; i < unknown.size() && status == CL_SUCCESS; ++i) {
      const OwnedKernel probe(driver().create_kernel(program.get(), fmt::format("gf_probe_{}", i).c_str(), &status));
      const auto answer =
          group_info<std::array<std::size_t, 3>>(probe.get(), device_, CL_KERNEL_COMPILE_WORK_GROUP_SIZE);
      unknown[i]->size = answer[0];
      if (answer[1] >= 2) unknown[i]->type = answer[1] - 2 < kNumbers.size() ? kNumbers.at(answer[1] - 2) : "double";
    }
  }

  [[nodiscard]] std::string binary_of(cl_program program) const {
    const auto count = info<cl_uint>(kernel_driver().program_info, program, CL_PROGRAM_NUM_DEVICES);
    const auto read = [&]<class Item>(cl_uint which, std::vector<Item>& list) {
      check(kernel_driver().program_info(program, which, std::span(list).size_bytes(), static_cast<void*>(list.data()),
                                         nullptr),
            "reading the compiled kernel");
    };
    std::vector<cl_device_id> devices(count);
    std::vector<std::size_t> sizes(count);
    read(CL_PROGRAM_DEVICES, devices);
    read(CL_PROGRAM_BINARY_SIZES, sizes);
    std::vector<std::string> images(count);
    std::vector<char*> targets(count);
    for (cl_uint i = 0; i < count; ++i) {
      images[i].resize(sizes[i]);
      targets[i] = images[i].data();
    }
    read(CL_PROGRAM_BINARIES, targets);
    // Some drivers list only the devices that were built for, and PoCL a sub-device's parent.
    const auto ours = std::ranges::find(devices, device_);
    const std::size_t index = ours == devices.end() ? 0 : ours - devices.begin();
    return images.at(index).empty() ? std::ranges::max(images, {}, &std::string::size) : images[index];
  }

  cl_context context_;
  cl_device_id device_;
};

}  // namespace
}  // namespace opencl

std::unique_ptr<Compiler> open_opencl_compiler(Context& context) {
  return std::make_unique<opencl::OpenClCompiler>(static_cast<cl_context>(context.native_context()),
                                                  static_cast<cl_device_id>(context.native_device()));
}

}  // namespace gpuferry::detail
