#include "replay/vote/multiprocessor_probe.hpp"

#include "harness/launch/module_facts.hpp"

namespace ptxstep::vote {
namespace {

constexpr std::string_view probe_symbol = "ptxstep_multiprocessors";
constexpr std::uint64_t max_probed_blocks = 4 * mib;
/// A device moves words that point into a variable, so this is where no program's data points.
constexpr DeviceAddress probe_address{0x3A5C'9E71'0000};

std::string ptx_with_probe(const Launch& launch) {
  const Dim3& grid = launch.shape.grid;
  const std::string probe = fmt::format(
      " {{ .reg .b32 %_block,%_part; .reg .b64 %_slot;"
      " mov.u32 %_block,%ctaid.z;"
      " mov.u32 %_part,%ctaid.y; mad.lo.u32 %_block,%_block,{},%_part;"
      " mov.u32 %_part,%ctaid.x; mad.lo.u32 %_block,%_block,{},%_part;"
      " mov.u64 %_slot,{}; mad.wide.u32 %_slot,%_block,2,%_slot;"
      " mov.u32 %_part,%smid; st.global.u16 [%_slot],%_part; }}",
      grid.y, grid.x, probe_symbol);
  const auto facts = ModuleFacts::of(launch.code);
  const ptx::Module& module = facts->module();
  std::string text = *module.text;
  const auto brace = module.kernel(launch.kernel).body_text.data() - module.text->data();
  text.insert(static_cast<std::size_t>(brace) + 1, probe);
  // The header ends with this directive, and a variable must be declared before its use.
  const std::size_t header_end = text.find('\n', text.find(".address_size"));
  if (header_end == std::string::npos) {
    throw UnsupportedError("its PTX does not say how wide addresses are");
  }
  return text.insert(header_end + 1, fmt::format(".visible .global .align 2 .u16 {}[{}]; ",
                                                 probe_symbol, grid.volume()));
}

}  // namespace

std::optional<Blob> multiprocessors_of_blocks(Device& device, const Launch& launch,
                                              const Outcome& expected) {
  const std::uint64_t blocks = launch.shape.grid.volume();
  if (!launch.code->has_ptx() || launch.cut || blocks > max_probed_blocks) {
    return std::nullopt;
  }
  Launch probed = launch;
  std::vector<std::string> notes;
  probed.code = device.adapt(
      std::make_shared<const Code>(Code{.name = launch.code->name,
                                        .ptx = Blob::from_bytes(bytes_of(ptx_with_probe(launch)))}),
      notes);
  probed.buffers.push_back({.name = std::string(probe_symbol),
                            .address = probe_address,
                            .kind = MemoryKind::DeviceVariable,
                            .contents = Blob(blocks * sizeof(std::uint16_t)),
                            .symbol = std::string(probe_symbol)});
  Outcome outcome = device.run(probed);
  Blob noted = outcome.contents_after(probed, launch.buffers.size());
  outcome.changed.erase(launch.buffers.size());
  if (outcome.fault || outcome.changed != expected.changed) {
    return std::nullopt;
  }
  return noted;
}

}  // namespace ptxstep::vote
