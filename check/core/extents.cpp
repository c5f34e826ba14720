#include "check/core/extents.hpp"

#include <cstdlib>

#include <cxxabi.h>

#include "ptx/exec/program/address_space.hpp"

namespace ptxstep::ptx {
namespace {

/// "tile", for the mangled name of a variable inside a function.
std::string plain_name(const std::string& symbol) {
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

}  // namespace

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

std::uint64_t value_size_of(const Op& op, std::uint64_t length) {
  return length > 16 ? 1
                     : std::min<std::uint64_t>(length / std::max<unsigned>(op.modes.count, 1), 8);
}

Extents::Extents(const LoweredKernel& kernel, const std::vector<CheckedRegion>& regions) {
  for (const CheckedRegion& each : regions) {
    element_sizes_[each.region.address.value] = each.element_size;
  }
  for (const InstructionUses& uses : kernel.uses) {
    if (uses.variable && uses.variable->space == Space::Shared) {
      shared_variables_.emplace(uses.variable->name, &*uses.variable);
    }
  }
}

Extent Extents::of(const MappedRegion& region) const {
  if (region.address() >= heap_start) {
    return {"an allocation of malloc", Space::Global, region.address(), region.size()};
  }
  const auto typed = element_sizes_.find(region.address());
  return {typed != element_sizes_.end() ? region.name() : plain_name(region.name()), Space::Global,
          region.address(), region.size(), typed != element_sizes_.end() ? typed->second : 0};
}

Extent Extents::of(const VariableUse& variable, Warp& warp, unsigned lane) {
  Extent extent{plain_name(variable.name), home_of(variable.space),
                warp.get<std::uint64_t>(variable.base, lane) + variable.offset, variable.size};
  if (variable.space == Space::Parameter) {
    extent.begin -= parameter_window;
  } else if (variable.space == Space::Shared && variable.size == 0) {
    const std::uint64_t end = warp.block->launch->shared_end;
    extent.size = end - std::min(end, extent.begin);
  }
  return extent;
}

Extent Extents::around(const Accesses& accesses, std::uint64_t address) const {
  if (accesses.region != nullptr) {
    return of(*accesses.region);
  }
  if (accesses.access.space != Space::Shared) {
    return {"local memory", accesses.access.space};
  }
  for (const auto& [name, variable] : shared_variables_) {
    if (Extent extent = of(*variable, accesses.warp, 0); extent.holds(address, 1)) {
      return extent;
    }
  }
  return {"shared memory", Space::Shared};
}

}  // namespace ptxstep::ptx
