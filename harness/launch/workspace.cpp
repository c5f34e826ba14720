#include "harness/launch/workspace.hpp"

#include <algorithm>
#include <cctype>
#include <unordered_map>

#include "harness/launch/cluster_grid.hpp"
#include "harness/launch/signature.hpp"
#include "harness/model/kernel_name.hpp"

namespace ptxstep {
namespace {

/// Below where Linux puts programs and libraries, and above where the driver puts its pools.
constexpr DeviceAddress first_buffer_address{0x4000'0000'0000};
/// Buffers lie far apart, so that an overrun lands in nothing rather than in a neighbour.
constexpr std::uint64_t buffer_spacing = 64 * mib;

std::unordered_map<std::string_view, std::size_t> count_words(std::string_view ptx) {
  std::unordered_map<std::string_view, std::size_t> counts;
  std::size_t start = 0;
  for (std::size_t i = 0; i < ptx.size(); ++i) {
    if (std::isalnum(static_cast<unsigned char>(ptx[i])) == 0 && ptx[i] != '_' && ptx[i] != '$') {
      if (i != start) {
        ++counts[ptx.substr(start, i - start)];
      }
      start = i + 1;
    }
  }
  return counts;
}

}  // namespace

std::size_t Workspace::add(Buffer buffer) {
  buffer.address = first_buffer_address;
  if (!buffers_.empty()) {
    const Buffer& last = buffers_.back();
    buffer.address = last.address + align_up(last.size(), buffer_spacing) + buffer_spacing;
  }
  names_.insert(buffer.name);
  buffers_.push_back(std::move(buffer));
  return buffers_.size() - 1;
}

std::size_t Workspace::add_buffer(const BufferSpec& spec) {
  if (names_.contains(spec.name)) {
    throw InputError("there is already a buffer named '{}'", spec.name);
  }
  return add({.name = spec.name,
              .contents = spec.contents,
              .type = spec.type,
              .view = spec.view,
              .poisoned = spec.poisoned});
}

const std::vector<std::size_t>& Workspace::variables_of(const std::shared_ptr<const Code>& code) {
  if (const auto known = variables_.find(code); known != variables_.end()) {
    return known->second;
  }
  auto variables = program_variables(ModuleFacts::of(code)->info());
  // NVRTC emits every constexpr as a variable, which is named where it is declared and nowhere
  // else.
  if (code->source) {
    const std::string ptx = code->ptx_text();
    auto mentions = count_words(ptx);
    std::erase_if(variables,
                  [&](const ptx::VariableInfo& variable) { return mentions[variable.name] < 2; });
  }
  std::vector<std::size_t>& places = variables_[code];
  std::unordered_map<std::string_view, DeviceAddress> addresses;
  for (const ptx::VariableInfo& variable : variables) {
    std::string name = parse_kernel_name(variable.name).signature;
    while (names_.contains(name)) {
      name += "_";
    }
    places.push_back(add(
        {.name = name,
         .kind = variable.is_constant ? MemoryKind::ConstantVariable : MemoryKind::DeviceVariable,
         .contents = Blob(variable.size).with_bytes(0, variable.initial),
         .symbol = variable.name}));
    addresses[variable.name] = buffers_.back().address;
  }
  for (std::size_t i = 0; i < variables.size(); ++i) {
    for (const ptx::Relocation& word : variables[i].relocations) {
      if (const auto target = addresses.find(word.symbol); target != addresses.end()) {
        const DeviceAddress address = target->second + static_cast<std::uint64_t>(word.addend);
        Blob& contents = buffers_[places[i]].contents;
        contents = contents.with_bytes(word.offset, std::as_bytes(std::span(&address.value, 1)));
      }
    }
  }
  return places;
}

Launch Workspace::make_launch(const std::shared_ptr<const Code>& code, const std::string& kernel,
                              const LaunchSpec& spec, std::vector<std::string>& warnings) {
  const auto facts = ModuleFacts::of(code);
  const ptx::KernelInfo& info = facts->kernel(kernel);
  check_shape(spec.shape, info, spec.place);
  std::ranges::move(check_arguments(spec, info, *facts, buffers_), std::back_inserter(warnings));

  Launch launch{.code = code, .kernel = kernel, .shape = in_blocks(spec.shape, info)};
  const auto names = facts->parameter_names(kernel, info.parameters.size());
  for (std::size_t i = 0; i < info.parameters.size(); ++i) {
    const ArgumentSpec& argument = spec.arguments[i];
    const std::uint32_t offset = info.parameters[i].offset;
    launch.parameters.push_back({.name = argument.name.empty() ? names[i] : argument.name,
                                 .offset = offset,
                                 .size = info.parameters[i].size,
                                 .fields = argument.fields});
    launch.parameter_bytes.resize(offset);
    std::ranges::copy(argument.bytes, std::back_inserter(launch.parameter_bytes));
    for (const PointerSpec& pointer : argument.pointers) {
      const DeviceAddress address = buffers_.at(pointer.buffer).address + pointer.byte_offset;
      store(MutableByteSpan(launch.parameter_bytes), offset + pointer.position, address.value);
    }
  }
  launch.buffers = buffers_for(code, spec);
  return launch;
}

std::vector<Buffer> Workspace::buffers_for(const std::shared_ptr<const Code>& code,
                                           const LaunchSpec& spec) {
  const std::vector<std::size_t>& variables = variables_of(code);
  std::vector<Buffer> held;
  if (reach_) {
    std::set<std::size_t> places = reach_->places_for(spec);
    places.insert(variables.begin(), variables.end());
    std::ranges::transform(places, std::back_inserter(held), [&](auto i) { return buffers_[i]; });
    return held;
  }
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    if (!buffers_[i].is_variable() || std::ranges::binary_search(variables, i)) {
      held.push_back(buffers_[i]);
    }
  }
  return held;
}

void Workspace::apply(const Launch& launch, const Outcome& outcome) {
  for (const auto& [place, contents] : outcome.changed) {
    std::ranges::lower_bound(buffers_, launch.buffers[place].address, {}, &Buffer::address)
        ->contents = contents;
  }
  if (reach_) {
    reach_->follow(launch, outcome);
  }
}

}  // namespace ptxstep
