#include "harness/launch/workspace.hpp"

#include <algorithm>
#include <cctype>
#include <unordered_map>

#include "harness/launch/signature.hpp"
#include "snapshot/model/cluster_grid.hpp"
#include "snapshot/model/failures.hpp"
#include "snapshot/model/kernel_name.hpp"
#include "snapshot/model/view.hpp"

namespace ptxstep {
namespace {

/// Below where Linux puts programs and libraries, and above where the driver puts its pools.
constexpr DeviceAddress first_buffer_address{0x4000'0000'0000};
/// Buffers lie far apart, so that an overrun hits unmapped memory rather than a neighbour.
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
  places_.emplace(buffer.name, buffers_.size());
  buffers_.push_back(std::move(buffer));
  return buffers_.size() - 1;
}

std::size_t Workspace::add_buffer(const BufferSpec& spec) {
  if (places_.contains(spec.name)) {
    throw InputError("there is already a buffer named '{}'", spec.name);
  }
  unclaimed_.insert(buffers_.size());
  return add({.name = spec.name,
              .contents = spec.contents,
              .type = spec.type,
              .view = spec.view,
              .poisoned = spec.poisoned});
}

Workspace::ModuleVariables& Workspace::variables_of(const std::shared_ptr<const Code>& code) {
  if (const auto known = variables_.find(code); known != variables_.end()) {
    return known->second;
  }
  auto variables = program_variables(ModuleFacts::of(code)->info());
  // NVRTC emits every constexpr as a variable. Drop those that the PTX declares and never uses.
  if (code->source) {
    const std::string ptx = code->ptx_text();
    auto mentions = count_words(ptx);
    std::erase_if(variables,
                  [&](const ptx::VariableInfo& variable) { return mentions[variable.name] < 2; });
  }
  ModuleVariables& module = variables_[code];
  for (const ptx::VariableInfo& variable : variables) {
    std::string name = parse_kernel_name(variable.name).signature;
    while (places_.contains(name)) {
      name += "_";
    }
    module.places[variable.name] = add(
        {.name = name,
         .kind = variable.is_constant ? MemoryKind::ConstantVariable : MemoryKind::DeviceVariable,
         .contents = Blob(variable.size).with_bytes(0, variable.initial),
         .symbol = variable.name});
  }
  for (const ptx::VariableInfo& variable : variables) {
    for (const ptx::Relocation& word : variable.relocations) {
      if (const auto target = module.places.find(word.symbol); target != module.places.end()) {
        const DeviceAddress address =
            buffers_[target->second].address + static_cast<std::uint64_t>(word.addend);
        Blob& contents = buffers_[module.places.at(variable.name)].contents;
        contents = contents.with_bytes(word.offset, std::as_bytes(std::span(&address.value, 1)));
      }
    }
  }
  return module;
}

Launch Workspace::launch_without_buffers(const std::shared_ptr<const Code>& code,
                                         const std::string& kernel, const LaunchSpec& spec) const {
  const auto facts = ModuleFacts::of(code);
  const ptx::KernelInfo& info = facts->kernel(kernel);
  Launch launch{.code = code,
                .kernel = kernel,
                .shape = in_blocks(spec.shape, info),
                .order = spec.order,
                .number = spec.order.position};
  const auto allocates = [](const std::string& function) { return function.ends_with("malloc"); };
  if (std::ranges::any_of(facts->info().external_functions, allocates)) {
    launch.heap_bytes = spec.heap_bytes;
  }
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
    for (const TextureSpec& given : argument.textures) {
      Texture& texture = launch.textures.emplace_back(given.texture);
      texture.handle = launch.textures.size();
      texture.address = buffers_.at(given.buffer).address;
      texture.parameter_offset = offset + given.position;
      store(MutableByteSpan(launch.parameter_bytes), offset + given.position, texture.handle);
    }
  }
  return launch;
}

Workspace::Places Workspace::named_by(const Launch& launch) const {
  Places places;
  BufferReach::add_targets_in(buffers_, launch.parameter_bytes, 1, places);
  for (const Texture& texture : launch.textures) {
    places.insert(BufferReach::target_of(buffers_, texture.address.value).value());
  }
  return places;
}

void Workspace::add_index_buffers(Places& places) const {
  for (const std::size_t place : Places(places)) {
    if (const std::string& view = buffers_[place].view; !view.empty()) {
      for (const std::string& name : index_buffers(parse_view(view))) {
        places.insert(places_.at(name));
      }
    }
  }
}

Workspace::Places Workspace::reached_by(const Launch& launch) {
  const ModuleVariables& module = variables_of(launch.code);
  Places places = named_by(launch);
  places.insert(unclaimed_.begin(), unclaimed_.end());
  places.insert(module.written.begin(), module.written.end());
  for (std::size_t place = 0; holds_all_ && place < buffers_.size(); ++place) {
    places.insert(place);
  }
  if (!module.has_run) {
    for (const auto& [symbol, place] : module.places) {
      places.insert(place);
    }
  }
  for (const std::string_view symbol :
       ModuleFacts::of(launch.code)->variables_named_by(launch.kernel)) {
    if (const auto found = module.places.find(symbol); found != module.places.end()) {
      places.insert(found->second);
    }
  }
  reach_.close(buffers_, places);
  add_index_buffers(places);
  // Drop other modules' variables, which could be mistaken for this module's of the same symbol.
  std::erase_if(places, [&](std::size_t place) {
    const auto own = module.places.find(buffers_[place].symbol);
    return buffers_[place].is_variable() && (own == module.places.end() || own->second != place);
  });
  return places;
}

Launch Workspace::plan_launch(const std::shared_ptr<const Code>& code, const std::string& kernel,
                              const LaunchSpec& spec, std::vector<std::string>& warnings) {
  const auto facts = ModuleFacts::of(code);
  const ptx::KernelInfo& info = facts->kernel(kernel);
  check_shape(spec.shape, info, spec.place);
  std::ranges::move(check_arguments(spec, info, *facts, buffers_), std::back_inserter(warnings));

  variables_of(code);
  Launch launch = launch_without_buffers(code, kernel, spec);
  Places places = named_by(launch);
  add_index_buffers(places);
  for (const std::size_t place : places) {
    launch.buffers.push_back(buffers_[place]);
    unclaimed_.erase(place);
  }
  return launch;
}

Launch Workspace::make_launch(const std::shared_ptr<const Code>& code, const std::string& kernel,
                              const LaunchSpec& spec) {
  Launch launch = launch_without_buffers(code, kernel, spec);
  for (const std::size_t place : reached_by(launch)) {
    launch.buffers.push_back(buffers_[place]);
  }
  launch.buffers.insert(launch.buffers.end(), heap_.begin(), heap_.end());
  return launch;
}

bool Workspace::widen_after(const Launch& launch, const Outcome& outcome) {
  const auto lies_in_another_buffer = [&](const Finding& finding) {
    const auto place =
        finding.address ? BufferReach::target_of(buffers_, finding.address->value) : std::nullopt;
    return place && !launch.find_buffer(buffers_[*place].name);
  };
  const bool needs_more =
      !holds_all_ && std::ranges::any_of(failures_of(outcome), lies_in_another_buffer);
  holds_all_ = holds_all_ || needs_more;
  return needs_more;
}

void Workspace::apply(const Launch& launch, const Outcome& outcome) {
  ModuleVariables& module = variables_of(launch.code);
  for (const auto& [held, contents] : outcome.changed) {
    if (launch.buffers[held].kind == MemoryKind::Heap) {
      continue;
    }
    const std::size_t place = places_.at(launch.buffers[held].name);
    buffers_[place].contents = contents;
    if (buffers_[place].is_variable()) {
      module.written.insert(place);
    }
  }
  heap_ = outcome.heap.value_or(heap_);
  module.has_run = true;
  unclaimed_.clear();
}

}  // namespace ptxstep
