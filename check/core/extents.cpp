#include "check/core/extents.hpp"

#include <cstdlib>

#include <cxxabi.h>

#include "base/error.hpp"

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

std::string Extent::locate(Finding& finding, std::uint64_t address,
                           std::uint64_t access_size) const {
  finding.buffer = name;
  finding.index = index_at(address, access_size);
  if (space == Space::Global) {
    finding.address = DeviceAddress{address};
  }
  return fmt::format("{}[{}]", name, *finding.index);
}

Extents::Extents(const BufferMap& memory, const std::vector<DeclaredBuffer>& buffers,
                 std::vector<Extent> shared_variables)
    : memory_(memory), shared_variables_(std::move(shared_variables)) {
  for (const DeclaredBuffer& buffer : buffers) {
    element_sizes_[buffer.address] = buffer.element_size;
  }
}

Extent Extents::of(const BufferView& buffer) const {
  Extent extent{std::string(buffer.name), Space::Global, buffer.address, buffer.size};
  if (buffer.is_from_heap) {
    extent.name = "an allocation of malloc";
  } else if (const auto typed = element_sizes_.find(buffer.address);
             typed != element_sizes_.end()) {
    extent.element_size = typed->second;
  } else {
    extent.name = plain_variable_name(extent.name);
  }
  return extent;
}

Extent Extents::around(Space space, std::uint64_t address) const {
  if (home_of(space) == Space::Global) {
    const std::optional<BufferView> buffer = memory_.find(address);
    return buffer ? of(*buffer) : Extent{"global memory"};
  }
  if (space != Space::Shared) {
    return {"local memory", space};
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
