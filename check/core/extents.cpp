#include "check/core/extents.hpp"

#include <cstdlib>

#include <cxxabi.h>

#include "base/error.hpp"
#include "ptx/events/tensor_memory.hpp"

namespace ptxstep::ptx {

std::string plain_variable_name(const std::string& symbol) {
  if (symbol.starts_with("__local_depot")) {
    return "local memory";
  }
  const std::unique_ptr<char, decltype(&std::free)> text(
      symbol.starts_with("_Z") ? abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr)
                               : nullptr,
      &std::free);
  const std::string name = text ? text.get() : symbol;
  const std::size_t scope = name.rfind("::");
  return scope == std::string::npos ? name : name.substr(scope + 2);
}

std::int64_t Extent::index_at(std::uint64_t address, std::uint64_t access_size) const {
  const auto unit = static_cast<std::int64_t>(element_size_for(access_size));
  const std::uint64_t distance = address - begin;
  const std::int64_t offset = space == Space::Global ? static_cast<std::int64_t>(distance)
                                                     : static_cast<std::int32_t>(distance);
  return offset / unit - (offset % unit < 0 ? 1 : 0);
}

std::optional<NamedElement> Extent::locate_in_tensor(Finding& finding,
                                                     std::uint64_t address) const {
  return bounds != nullptr && bounds->locate ? bounds->locate(finding, {address}, pointer)
                                             : std::nullopt;
}

std::string Extent::name_element(std::int64_t index) const {
  return is_tensor_memory ? fmt::format("{}[lane {}, column {}]", name, index % tensor_memory_lanes,
                                        index / tensor_memory_lanes)
                          : fmt::format("{}[{}]", name, index);
}

std::string Extent::locate(Finding& finding, std::uint64_t address,
                           std::uint64_t access_size) const {
  finding.buffer = name;
  finding.index = index_at(address, access_size);
  if (space == Space::Global) {
    finding.address = DeviceAddress{address};
  }
  const std::string in_buffer = name_element(*finding.index);
  const std::optional<NamedElement> element = locate_in_tensor(finding, address);
  return element ? element->name : in_buffer;
}

Extents::Extents(const BufferMap& memory, const std::vector<DeclaredBuffer>& buffers,
                 std::vector<Extent> shared_variables)
    : memory_(memory), shared_variables_(std::move(shared_variables)) {
  for (const DeclaredBuffer& buffer : buffers) {
    element_sizes_[buffer.address] = buffer.element_size;
    bounds_[buffer.address] = buffer.bounds;
  }
}

Extent Extents::of(const BufferView& buffer) const {
  Extent extent{std::string(buffer.name), Space::Global, buffer.address, buffer.size};
  if (buffer.is_from_heap) {
    extent.name = "malloc'd memory";
  } else if (const auto typed = element_sizes_.find(buffer.address);
             typed != element_sizes_.end()) {
    extent.element_size = typed->second;
    extent.bounds = &bounds_.at(buffer.address);
    extent.size = std::min(extent.size, extent.bounds->size);
  } else {
    extent.name = plain_variable_name(extent.name);
  }
  return extent;
}

std::optional<Extent> Extents::buffer_at(std::uint64_t address) const {
  const std::optional<BufferView> buffer = memory_.find(address);
  if (!buffer || reaches_margin(buffer->address, address - buffer->address + 1)) {
    return std::nullopt;
  }
  return of(*buffer);
}

bool Extents::reaches_margin(std::uint64_t buffer, std::uint64_t end) const {
  const auto found = bounds_.find(buffer);
  return found != bounds_.end() && end > found->second.size;
}

std::optional<Extent> Extents::nearest_buffer(std::uint64_t address) const {
  std::uint64_t nearest = 0;
  std::uint64_t least = UINT64_MAX;
  for (const auto& [begin, bounds] : bounds_) {
    const std::uint64_t offset = address - begin;
    const std::uint64_t distance =
        address < begin ? begin - address : offset - std::min(offset, bounds.size);
    if (bounds.size != 0 && distance < least) {
      nearest = begin;
      least = distance;
    }
  }
  return buffer_at(nearest);
}

Extent Extents::around(Space space, std::uint64_t address) const {
  if (home_of(space) == Space::Global) {
    return buffer_at(address).value_or(Extent{"global memory"});
  }
  if (space != Space::Shared) {
    return {"local memory", space};
  }
  if (address >= tensor_memory_.begin) {
    return {.name = "tensor memory",
            .space = space,
            .begin = tensor_memory_.begin,
            .size = tensor_memory_.size(),
            .element_size = tensor_cell_bytes,
            .is_tensor_memory = true};
  }
  for (Extent variable : shared_variables_) {
    variable.size = variable.size != 0 ? variable.size : shared_bytes_from(variable.begin);
    if (variable.holds(address, 1)) {
      return variable;
    }
  }
  return {"shared memory", Space::Shared};
}

}  // namespace ptxstep::ptx
