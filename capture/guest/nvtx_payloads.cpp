#include "capture/guest/nvtx_payloads.hpp"

#if __has_include(<nvtx3/nvToolsExtPayload.h>)

#include <array>
#include <atomic>
#include <bit>
#include <string>
#include <vector>

#include <nvtx3/nvToolsExtPayload.h>

#include "capture/frameworks/common/foreign_memory.hpp"

namespace ptxstep {
namespace {

/// The name and offset of each registered string in a struct.
using TextFields = std::vector<std::pair<std::string, std::uint64_t>>;

std::array<std::atomic<const TextFields*>, 1024> payload_schemas{};
std::atomic<std::size_t> payload_schema_count = 0;

std::uint64_t register_schema(nvtxDomainHandle_t /*domain*/,
                              const nvtxPayloadSchemaAttr_t* schema) noexcept try {
  const std::size_t number = payload_schema_count++;
  if (schema == nullptr || schema->entries == nullptr || number >= payload_schemas.size()) {
    return 0;
  }
  TextFields fields;
  for (const nvtxPayloadSchemaEntry_t& entry : std::span(schema->entries, schema->numEntries)) {
    // NVTX lets an offset of 0 mean "after the last entry", but XLA means it as it is.
    if (entry.type == NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE &&
        entry.name != nullptr) {
      fields.emplace_back(entry.name, entry.offset);
    }
  }
  payload_schemas[number] = new TextFields(std::move(fields));
  return NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START + number;
} catch (const std::exception&) {
  return 0;
}

}  // namespace

void install_payload_handlers(std::uint16_t extension, std::span<std::intptr_t> slots) {
  if (extension == NVTX_EXT_PAYLOAD_MODULEID && !slots.empty()) {
    slots[NVTX3EXT_CBID_nvtxPayloadSchemaRegister] =
        reinterpret_cast<std::intptr_t>(register_schema);
  }
}

const char* text_in_payload(const nvtxEventAttributes_t& attributes, std::string_view field) {
  if (attributes.payloadType != NVTX_PAYLOAD_TYPE_EXT || attributes.payload.ullValue == 0) {
    return nullptr;
  }
  const auto& data = *std::bit_cast<const nvtxPayloadData_t*>(attributes.payload.ullValue);
  const std::uint64_t number = data.schemaId - NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START;
  if (number >= payload_schemas.size() || payload_schemas[number] == nullptr) {
    return nullptr;
  }
  for (const auto& [name, offset] : *payload_schemas[number].load()) {
    // The guest's handle for a registered string is the address of its text.
    if (name == field && offset + sizeof(void*) <= data.size) {
      return member_of(data.payload, offset);
    }
  }
  return nullptr;
}

}  // namespace ptxstep

#else

void ptxstep::install_payload_handlers(std::uint16_t, std::span<std::intptr_t>) {}
const char* ptxstep::text_in_payload(const nvtxEventAttributes_t&, std::string_view) {
  return nullptr;
}

#endif
