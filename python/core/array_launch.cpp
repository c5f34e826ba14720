#include "python/core/array_launch.hpp"

#include "cli/common/shared_options.hpp"
#include "harness/launch/kernel_lookup.hpp"
#include "harness/launch/signature.hpp"
#include "harness/launch/workspace.hpp"
#include "harness/open_device.hpp"
#include "ptx/exec/program/gpu_model.hpp"
#include "replay/run/run_spec.hpp"
#include "snapshot/format/writer.hpp"

namespace ptxstep::python {
namespace {

DeviceOptions device_options_from(const std::vector<std::string>& words) {
  return read_device_options(Arguments(device_options(), words), false);
}

std::vector<ArgumentSpec> arguments_from(const Json& described) {
  std::vector<ArgumentSpec> arguments;
  for (const Json& each : described) {
    ArgumentSpec argument{
        .name = each.at("name"), .place = each.at("place"), .bytes = each.at("bytes").get<Bytes>()};
    if (each.contains("memory")) {
      argument.pointers.push_back({.buffer = each.at("memory"), .byte_offset = each.at("offset")});
    }
    if (each.contains("type")) {
      argument.fields.push_back({.type = element_type_from(each.at("type"))});
    } else if (each.contains("memory") && argument.bytes.size() == sizeof(DeviceAddress)) {
      argument.fields.push_back({.is_pointer = true});
    }
    argument.is_struct = argument.fields.empty();
    arguments.push_back(std::move(argument));
  }
  return arguments;
}

/// The host's arrays as a launch's first buffers, which have addresses of their own.
class HostBuffers {
 public:
  HostBuffers(const Json& described, const std::vector<MutableByteSpan>& memories,
              Workspace& workspace)
      : described_(described), memories_(memories) {
    for (std::size_t i = 0; i < memories.size(); ++i) {
      const std::string name = described.at(i).at("name");
      workspace.add_buffer({.name = name.empty() ? fmt::format("buf{}", i) : name,
                            .type = element_type_from(described.at(i).at("type")),
                            .contents = Blob::from_bytes(memories[i]),
                            .poisoned = described.at(i).at("is_unwritten")});
      on_device_.push_back(workspace.buffers().back());
      on_host_.push_back(on_device_.back());
      on_host_.back().address = {described.at(i).at("host_address")};
    }
  }

  /// Gives the buffers exact bounds, and translates the tables of pointers among them.
  void complete(Launch& launch) const {
    for (std::size_t i = 0; i < memories_.size(); ++i) {
      Buffer& buffer = launch.buffers.at(i);
      buffer.bounds = Bounds::Block;
      buffer.contents = translated(i, buffer.contents, on_host_, on_device_);
    }
  }

  DeviceAddress to_device(DeviceAddress address, std::size_t memory) const {
    return on_device_.at(memory).address + (address - on_host_.at(memory).address);
  }

  void copy_back(const Outcome& outcome) const {
    for (const auto& [index, changed] : outcome.changed) {
      if (index >= memories_.size()) {
        continue;
      }
      if (!described_.at(index).at("is_writable")) {
        throw InputError("the kernel wrote to {}, which is read-only", on_device_[index].name);
      }
      const Blob contents = translated(index, changed, on_device_, on_host_);
      for (const std::uint64_t page : differing_pages(contents, on_host_[index].contents)) {
        contents.read(page * page_size,
                      memories_[index].subspan(page * page_size, contents.page_length(page)));
      }
    }
  }

 private:
  Blob translated(std::size_t index, const Blob& contents, const std::vector<Buffer>& from,
                  const std::vector<Buffer>& to) const {
    if (!described_.at(index).at("holds_pointers")) {
      return contents;
    }
    NewAddresses addresses;
    std::ranges::transform(to, std::back_inserter(addresses), &Buffer::address);
    Bytes bytes = contents.read_all();
    rebase_pointers(bytes, AddressMap(from), addresses);
    return Blob::from_bytes(bytes);
  }

  const Json& described_;
  const std::vector<MutableByteSpan>& memories_;
  std::vector<Buffer> on_host_;
  std::vector<Buffer> on_device_;
};

}  // namespace

void FinishedLaunch::save(const fs::path& folder, bool overwrite) {
  SnapshotWriter writer(
      folder, {.command = "api", .device = report.device.value(), .toolkit = launch.code->compiler},
      overwrite);
  writer.add_launch(launch);
  writer.add_outcome(launch, outcome);
  writer.finish();
  report.snapshot = folder;
}

Kernel::Kernel(const std::vector<std::string>& device_words)
    : options_(device_options_from(device_words)), device_(open_device(options_)) {}

Kernel Kernel::from_file(const Json& request, const std::vector<std::string>& device_words) {
  Kernel kernel(device_words);
  const std::string name = request.at("kernel");
  const std::string source = request.at("source");
  const Compiled compiled = load_code({.path = source,
                                       .defines = request.at("defines"),
                                       .options = request.at("options"),
                                       .options_folder = ".",
                                       .kernels = {name}},
                                      architecture_to_compile_for(kernel.device_->info()));
  if (!compiled.warnings.empty()) {
    kernel.notes_.push_back("the compiler says:\n" + compiled.warnings);
  }
  kernel.symbol_ = find_kernel_symbol(compiled, name, source);
  kernel.code_ = kernel.device_->adapt(compiled.code, kernel.notes_);
  return kernel;
}

Kernel Kernel::from_triton(const Json& request, ByteSpan cubin,
                           const std::vector<std::string>& device_words) {
  Kernel kernel(device_words);
  kernel.symbol_ = request.at("name");
  Code code{.name = kernel.symbol_,
            .binary = Blob::from_bytes(cubin),
            .ptx = Blob::from_bytes(bytes_of(request.at("ptx").get_ref<const std::string&>())),
            .compiler = request.at("compiler")};
  for (const auto& listing : request.at("listings").items()) {
    code.listings.push_back({listing.key(), listing.value()});
  }
  kernel.code_ =
      kernel.device_->adapt(std::make_shared<const Code>(std::move(code)), kernel.notes_);
  return kernel;
}

Json Kernel::parameters() const {
  const auto facts = ModuleFacts::of(code_);
  const std::vector<ptx::ParameterInfo>& parameters = facts->kernel(symbol_).parameters;
  const std::vector<std::string> names = facts->parameter_names(symbol_, parameters.size());
  const std::vector<CppType> types = parameter_cpp_types(symbol_, parameters.size());
  Json described = Json::array();
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const auto type = types[i].element ? types[i].element : parameters[i].type;
    described.push_back({{"name", names[i]},
                         {"size", parameters[i].size},
                         {"is_pointer", types[i].is_pointer},
                         {"is_declared", types[i].element.has_value()},
                         {"type", type ? to_string(*type) : ""}});
  }
  return described;
}

FinishedLaunch Kernel::launch(const Json& request, const std::vector<MutableByteSpan>& memories) {
  // The checkers remember what earlier launches left unwritten, but these buffers are new.
  if (std::exchange(has_run_, true) && options_.check) {
    device_ = open_device(options_);
  }
  Workspace workspace;
  const HostBuffers buffers(request.at("memories"), memories, workspace);
  auto step = std::make_shared<Operator>(request.at("operator").get<Operator>());
  for (std::size_t i = 0; i < step->tensors.size(); ++i) {
    Tensor& tensor = step->tensors[i];
    tensor.address = buffers.to_device(tensor.address, request.at("memories_of_tensors").at(i));
  }
  const LaunchSpec spec{.place = step->site.name,
                        .shape = request.at("shape").get<LaunchShape>(),
                        .arguments = arguments_from(request.at("arguments"))};
  std::vector<std::string> mismatches;
  workspace.plan_launch(code_, symbol_, spec, mismatches);
  // Triton's types come from the arrays, but NumPy's default type easily misses a CUDA kernel's.
  if (!mismatches.empty() && step->jit_arguments.empty()) {
    throw InputError("{}; convert the array with astype, or with view if its bits are meant",
                     mismatches.front());
  }
  Launch launch = workspace.make_launch(code_, symbol_, spec);
  launch.op = std::move(step);
  buffers.complete(launch);

  device_->check(launch);
  RepeatedOutcome ran = run_repeatedly(*device_, launch, 1);
  device_->explain_fault(launch, ran.outcome);
  if (request.at("copies_back")) {
    buffers.copy_back(ran.outcome);
  }
  Report report{
      .device = device_->info(), .launches = {report_run(0, launch, ran)}, .notes = notes_};
  return {std::move(launch), std::move(ran.outcome), std::move(report)};
}

Json describe_gpu_model(const std::vector<std::string>& device_words) {
  const int chosen = device_options_from(device_words).model;
  const ptx::GpuModel& model = ptx::nearest_gpu_model(chosen != 0 ? chosen : default_architecture);
  return {{"architecture", model.architecture},
          {"name", model.name},
          {"multiprocessors", model.multiprocessors},
          {"shared_bytes", model.shared_kib * kib},
          {"resident_warps", model.resident_warps}};
}

}  // namespace ptxstep::python
