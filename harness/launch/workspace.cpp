#include "harness/launch/workspace.hpp"

#include <algorithm>
#include <cctype>
#include <unordered_map>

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
  buffers_.push_back(std::move(buffer));
  return buffers_.size() - 1;
}

std::size_t Workspace::add_buffer(const BufferSpec& spec) {
  if (std::ranges::count(buffers_, spec.name, &Buffer::name) != 0) {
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
  for (const ptx::VariableInfo& variable : variables) {
    std::string name = parse_kernel_name(variable.name).signature;
    while (std::ranges::count(buffers_, name, &Buffer::name) != 0) {
      name += "_";
    }
    places.push_back(add(
        {.name = name,
         .kind = variable.is_constant ? MemoryKind::ConstantVariable : MemoryKind::DeviceVariable,
         .contents = Blob(variable.size).with_bytes(0, variable.initial),
         .symbol = variable.name}));
  }
  for (std::size_t i = 0; i < variables.size(); ++i) {
    for (const ptx::Relocation& word : variables[i].relocations) {
      const auto target = std::ranges::find(variables, word.symbol, &ptx::VariableInfo::name);
      if (target != variables.end()) {
        const DeviceAddress address = buffers_[places[target - variables.begin()]].address +
                                      static_cast<std::uint64_t>(word.addend);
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

  Launch launch{.code = code, .kernel = kernel, .shape = spec.shape};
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

  const std::vector<std::size_t>& variables = variables_of(code);
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    if (!buffers_[i].is_variable() || std::ranges::count(variables, i) != 0) {
      launch.buffers.push_back(buffers_[i]);
    }
  }
  return launch;
}

void Workspace::apply(const Launch& launch, const Outcome& outcome) {
  for (const auto& [place, contents] : outcome.changed) {
    std::ranges::find(buffers_, launch.buffers[place].address, &Buffer::address)->contents =
        contents;
  }
}

}  // namespace ptxstep
