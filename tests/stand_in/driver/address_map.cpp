#include "tests/stand_in/driver/address_map.hpp"

#include <algorithm>

#include "tests/stand_in/driver/device.hpp"

namespace ptxstep::stand_in {

bool Mapping::is_on_host() const {
  return kind == Kind::Pinned || kind == Kind::Registered ||
         (kind == Kind::Mapped &&
          physical->properties.location.type != CU_MEM_LOCATION_TYPE_DEVICE);
}

Mapping& AddressMap::add(Mapping mapping) {
  mapping.id = ++version_;
  const std::uint64_t key = mapping.first_page();
  return mappings_[key] = std::move(mapping);
}

Mapping& AddressMap::add_on_device(Mapping mapping) {
  mapping.reservation =
      Pages::reserve(align_up(mapping.contents->size(), device_page_size), device_page_size);
  mapping.address = mapping.reservation->address();
  return add(std::move(mapping));
}

void AddressMap::remove(std::uint64_t address) {
  ++version_;
  mappings_.erase(align_down(address, host_page_size));
}

void AddressMap::remove_those_of_context() {
  ++version_;
  std::erase_if(mappings_, [](const auto& entry) {
    return entry.second.kind != Mapping::Kind::Mapped && entry.second.kind != Mapping::Kind::Pooled;
  });
}

void AddressMap::set_open(Mapping& mapping, bool is_open) {
  ++version_;
  mapping.is_open = is_open;
}

Mapping* AddressMap::on_page_of(std::uint64_t address) {
  const auto after = mappings_.upper_bound(address);
  if (after == mappings_.begin()) {
    return nullptr;
  }
  auto& [first_page, mapping] = *std::prev(after);
  return address - first_page < mapping.contents->size() ? &mapping : nullptr;
}

Mapping* AddressMap::find(std::uint64_t address) {
  Mapping* mapping = on_page_of(address);
  return mapping && !mapping->is_freed && address - mapping->address < mapping->size ? mapping
                                                                                     : nullptr;
}

Mapping& AddressMap::starting_at(std::uint64_t address, Mapping::Kind kind) {
  Mapping* mapping = find(address);
  require(mapping != nullptr && mapping->address == address && mapping->kind == kind);
  return *mapping;
}

Mapping* AddressMap::reach(std::uint64_t address) {
  Mapping* mapping = on_page_of(address);
  return mapping && mapping->is_open ? mapping : nullptr;
}

std::optional<std::vector<HostPiece>> AddressMap::pieces_of(std::uint64_t address,
                                                            std::uint64_t size) {
  std::vector<HostPiece> pieces;
  while (size != 0) {
    const Mapping* mapping = reach(address);
    if (mapping == nullptr) {
      return std::nullopt;
    }
    const std::uint64_t offset = address - mapping->first_page();
    const std::uint64_t length = std::min(size, mapping->contents->size() - offset);
    pieces.push_back({{mapping->contents->data() + offset, length}, mapping->contents});
    address += length;
    size -= length;
  }
  return pieces;
}

bool AddressMap::overlaps_pages(std::uint64_t address, std::uint64_t size) const {
  const auto after = mappings_.lower_bound(address + size);
  return after != mappings_.begin() &&
         std::prev(after)->first + std::prev(after)->second.contents->size() > address;
}

std::uint64_t AddressMap::free_device_bytes() const {
  std::uint64_t used = 0;
  for (const auto& [first_page, mapping] : mappings_) {
    used += mapping.is_on_host() ? 0 : mapping.contents->size();
  }
  return device_memory_size - std::min(used, device_memory_size);
}

void check_transfer_range(std::uint64_t address, std::uint64_t size) {
  const Mapping* first = the<AddressMap>().find(address);
  require(first != nullptr);
  require(first->kind == Mapping::Kind::Mapped
              ? the<AddressMap>().pieces_of(address, size).has_value()
              : fits_within(address - first->address, size, first->size));
}

}  // namespace ptxstep::stand_in
