#include <algorithm>

#include "api/bridge.hpp"
#include "harness/launch/kernel_lookup.hpp"
#include "harness/launch/workspace.hpp"
#include "harness/open_device.hpp"
#include "replay/launch/workspace_launch.hpp"
#include "replay/run/run_spec.hpp"
#include "snapshot/format/writer.hpp"

namespace ptxstep::api {
namespace {

Dim3 to_dim3(const std::array<std::uint32_t, 3>& size) {
  return {size[0], std::max(size[1], 1U), std::max(size[2], 1U)};
}

ArgumentSpec to_argument_spec(const Argument& argument, std::size_t position) {
  ArgumentSpec spec{.place = fmt::format("argument {}", position),
                    .is_struct = argument.type().empty(),
                    .bytes = argument.bytes()};
  if (!spec.is_struct) {
    const auto type = parse_element_type(argument.type());
    spec.fields.push_back({.type = type.value_or(ElementType::U64), .is_pointer = !type});
  }
  return spec;
}

}  // namespace

struct Session::State {
  std::unique_ptr<Device> device;
  Workspace workspace;
  std::vector<RecordedLaunch> launches;
  CodePool codes;
};

Session::Session(const std::string& device) : state_(std::make_unique<State>()) {
  state_->device = with_public_errors([&] { return open_device({.name = device}); });
}

Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

Buffer Session::buffer(const std::string& name, const std::string& type,
                       std::span<const std::byte> contents) {
  return with_public_errors([&] {
    const auto element = parse_element_type(type);
    if (name.empty() || !element || contents.size() % size_of(*element) != 0) {
      throw InputError(
          "buffer '{}': it needs a name, and a whole number of elements of a known type, not {} "
          "bytes of '{}'",
          name, contents.size(), type);
    }
    const std::size_t place = state_->workspace.add_buffer(
        {.name = name, .type = *element, .contents = Blob::from_bytes(contents)});
    return Buffer{name, state_->workspace.buffers()[place].address.value};
  });
}

Report Session::launch(const Module& module, const std::string& kernel, const Shape& shape,
                       const std::vector<Argument>& arguments) {
  return with_public_errors([&] {
    Device& device = *state_->device;
    ptxstep::Report report{.device = device.info()};
    Compiled compiled = load_code({module.file.empty() ? "source.cu" : module.file,
                                   module.source,
                                   module.defines,
                                   module.options,
                                   ".",
                                   {kernel}},
                                  device.info().architecture);
    compiled.code = state_->codes.share(compiled.code);
    LaunchSpec spec{.place = "launch",
                    .shape = {to_dim3(shape.grid), to_dim3(shape.block), shape.shared_bytes}};
    for (const Argument& argument : arguments) {
      spec.arguments.push_back(to_argument_spec(argument, spec.arguments.size()));
    }
    const std::string symbol = find_kernel_symbol(compiled, kernel, spec.place);
    const std::shared_ptr<const Code> code = device.adapt(compiled.code, report.notes);
    state_->workspace.plan_launch(code, symbol, spec, report.notes);
    const auto [launch, ran] = run_in_workspace(state_->workspace, device, code, symbol, spec);
    report.launches.push_back(report_run(state_->launches.size(), launch, ran));
    state_->launches.push_back({launch, ran.outcome});
    return to_public(report);
  });
}

std::vector<std::byte> Session::read_bytes(const Buffer& buffer) const {
  const auto& buffers = state_->workspace.buffers();
  const auto found = std::ranges::find(buffers, buffer.name, &ptxstep::Buffer::name);
  if (found == buffers.end()) {
    throw Error("this session has no buffer '" + buffer.name + "'");
  }
  return with_public_errors([&] { return found->contents.read_all(); });
}

Snapshot Session::snapshot() const {
  return with_public_errors([&] {
    auto folder = std::make_unique<TemporaryFolder>();
    const fs::path path = *folder / "session";
    SnapshotWriter writer(path, {.command = "api", .device = state_->device->info()}, false);
    for (const RecordedLaunch& recorded : state_->launches) {
      writer.add_launch(recorded.launch);
      writer.add_outcome(recorded.launch, *recorded.outcome);
    }
    writer.finish();
    return Snapshot(std::make_shared<const Snapshot::State>(
        Snapshot::State{std::move(folder), ptxstep::Snapshot(path)}));
  });
}

}  // namespace ptxstep::api
