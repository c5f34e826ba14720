#include <sstream>

#include "base/text.hpp"
#include "harness/compile/source_text.hpp"
#include "harness/device/device.hpp"
#include "harness/launch/module_facts.hpp"
#include "harness/open_device.hpp"
#include "ptx/analysis/kernel_digest.hpp"
#include "ptx/container/cubin.hpp"
#include "ptx/container/fatbin.hpp"
#include "ptx/container/image.hpp"
#include "ptx/syntax/parser.hpp"
#include "ptx/trace/instrument.hpp"
#include "tests/fuzz/input.hpp"
#include "tests/fuzz/targets.hpp"

namespace ptxstep::fuzz {
namespace {

void try_instrumenting(const ptx::Module& module, const std::string& name) {
  const ptx::TracedKernel kernel(module, name);
  const ptx::TraceTarget target{.grid = {2}, .block = {64}, .control = {0x5000'0000'0000}};
  ptx::instrument_for_hashes(kernel, target);
  ptx::instrument_for_suspects(kernel, target, {{4096, 8192}}, 2048);
  ptx::instrument_for_records(kernel, target, ptx::Detail::Everything);
}

/// Each parameter that could be a pointer starts with one, to a buffer of its own. Others are 8.
Launch launch_for_any_kernel(std::string_view text, std::string_view contents) {
  Launch launch{.code = std::make_shared<const Code>(
                    Code{.name = "k.ptx", .ptx = Blob::from_bytes(bytes_of(text))})};
  const auto facts = ModuleFacts::of(launch.code);
  if (facts->info().kernels.empty()) {
    throw InputError("there is no kernel");
  }
  const ptx::KernelInfo& kernel = facts->info().kernels.front();
  launch.kernel = kernel.name;
  for (const ptx::ParameterInfo& parameter : kernel.parameters) {
    const DeviceAddress address{0x7F00'0000'0000 + launch.buffers.size() * 4 * gib};
    const std::uint64_t value = parameter.size >= 8 ? address.value : 8;
    launch.parameters.push_back({.offset = parameter.offset, .size = parameter.size});
    launch.parameter_bytes.resize(parameter.offset + std::max(parameter.size, 8U));
    store(MutableByteSpan(launch.parameter_bytes), parameter.offset, value);
    if (parameter.size >= 8) {
      launch.buffers.push_back(
          {.name = fmt::format("b{}", launch.buffers.size()),
           .address = address,
           .contents = Blob(std::max(contents.size(), 16 * kib)).with_bytes(0, bytes_of(contents)),
           .poisoned = contents.empty()});
    }
  }
  return launch;
}

bool has_timed_out(const Outcome& outcome) {
  return outcome.fault && outcome.fault->kind == FindingKind::Hang;
}

/// Whether the outcome may depend on the order in which threads ran, or on the time.
bool may_vary(const Outcome& outcome, std::string_view text) {
  constexpr std::array words{"volatile", "relaxed", "acquire",    "release", "atom",
                             "\nred",    " red",    "activemask", "malloc",  "mbarrier"};
  return contains(join(outcome.approximate_instructions, ""), "%") || outcome.depends_on_atomics ||
         std::ranges::any_of(words, [&](const char* word) { return contains(text, word); });
}

}  // namespace

void try_ptx(std::string_view input) {
  ptx::read_header(input);
  const ptx::Module module = ptx::parse_module(std::string(input), "k.ptx");
  const ptx::ModuleInfo info = ptx::describe(module);
  for (std::size_t i = 0; i < std::min<std::size_t>(info.kernels.size(), 2); ++i) {
    const std::string& name = info.kernels[i].name;
    accepts([&] { ptx::kernel_digest(module, name); });
    accepts([&] { ptx::analyze_use(module, name); });
    accepts([&] { try_instrumenting(module, name); });
  }
}

void try_image(std::string_view input) {
  const ByteSpan image = bytes_of(input);
  accepts([&] { ptx::ptx_in(image, 90); });
  if (ptx::image_kind(image) == ptx::ImageKind::Cubin) {
    accepts([&] { ptx::cubin_architecture(image); });
  }
  if (ptx::image_kind(image) == ptx::ImageKind::Fatbin) {
    for (const ptx::FatbinEntry& entry : ptx::fatbin_entries(image)) {
      accepts([&] { ptx::extract(image, entry); });
    }
  }
  ptx::describe_image(image, 90);
}

void try_source(std::string_view input) {
  for (const IncludeMention& mention : find_includes(input)) {
    require(mention.position < input.size(), "an include lies in the text");
  }
  for (const KernelDeclaration& kernel : find_kernel_declarations(input)) {
    for (const std::string& parameter : kernel.parameters) {
      require(contains(parameter, declared_name(parameter)), "a name is in its declaration");
    }
  }
}

void try_executor(std::string_view input) {
  const auto parts = parts_of(input, 3);
  Launch launch = launch_for_any_kernel(parts[0], parts[2]);
  std::uint32_t cluster = 0;
  DeviceOptions options{.name = "cpu", .threads = 1, .timeout_seconds = 0.05};
  std::istringstream(std::string(parts[1])) >> launch.shape.grid.x >> launch.shape.block.x >>
      launch.shape.shared_bytes >> cluster >> options.seed;
  if (cluster > 1) {
    launch.shape.cluster = Dim3{cluster};
  }

  const Outcome plain = open_device(options)->run(launch);
  options.check = true;
  const std::unique_ptr<Device> checking = open_device(options);
  checking->look_ahead(launch);
  const Outcome checked = checking->run(launch);

  // The two are lowered apart, and the plain run takes short cuts, so each tests the other.
  const bool is_sound = std::ranges::all_of(
      checked.findings, [](const Finding& finding) { return finding.kind == FindingKind::Nan; });
  if (checked.fault || !is_sound || has_timed_out(plain) || may_vary(checked, parts[0])) {
    return;
  }
  require(!plain.fault, "a launch that the checkers call clean does not fault");
  require(plain.changed == checked.changed, "the checkers do not change a clean launch's outputs");
}

}  // namespace ptxstep::fuzz
