#include "tests/stand_in/driver/address_map.hpp"
#include "tests/stand_in/driver/context.hpp"
#include "tests/stand_in/driver/entry.hpp"
#include "tests/stand_in/driver/pools.hpp"

namespace ptxstep::stand_in {
namespace {

template <typename T>
void answer(void* place, std::type_identity_t<T> value) {
  *static_cast<T*>(place) = value;
}

std::uint64_t handle_types_of(const Mapping& mapping) {
  if (mapping.kind == Mapping::Kind::Pooled) {
    return handle_types_of_block(mapping.address);
  }
  return mapping.physical ? mapping.physical->properties.requestedHandleTypes : 0;
}

/// An address that the driver does not know has zeros for answers.
void answer_about(CUdeviceptr address, CUpointer_attribute attribute, void* place) {
  const Mapping* const found = the<AddressMap>().find(address);
  const Mapping nothing;
  const Mapping& mapping = found ? *found : nothing;
  const bool is_mapped = mapping.kind == Mapping::Kind::Mapped;
  const bool is_managed = mapping.kind == Mapping::Kind::Managed;
  const unsigned type = mapping.is_on_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      answer<CUcontext>(place,
                        found && !is_mapped && !mapping.pool ? primary_context_handle() : nullptr);
      break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      answer<unsigned>(place, found ? type : 0);
      break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      answer<CUdeviceptr>(place, found ? address : 0);
      break;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      answer<CUdeviceptr>(place, mapping.is_on_host() || is_managed ? address : 0);
      break;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      answer<unsigned long long>(place, mapping.id);
      break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      answer<bool>(place, is_managed);
      break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      answer<int>(place, found ? 0 : CU_DEVICE_INVALID);
      break;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      answer<bool>(place, found != nullptr && mapping.kind == Mapping::Kind::Plain);
      break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      answer<CUdeviceptr>(place, is_mapped ? mapping.reservation->address() : mapping.address);
      break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      answer<std::size_t>(place, is_mapped ? mapping.reservation->size() : mapping.size);
      break;
    case CU_POINTER_ATTRIBUTE_MAPPED:
      answer<bool>(place, found != nullptr);
      break;
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
      answer<std::uint64_t>(place, handle_types_of(mapping));
      break;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      answer<CUmemoryPool>(place, mapping.pool);
      break;
    default:
      throw Refusal{CUDA_ERROR_NOT_SUPPORTED};
  }
}

}  // namespace

DRIVER_FUNCTION(cuPointerGetAttributes, 4) {
  for (unsigned i = 0; i < call.numAttributes; ++i) {
    answer_about(call.ptr, call.attributes[i], call.data[i]);
  }
}

DRIVER_FUNCTION(cuPointerGetAttribute, 3) {
  require(the<AddressMap>().find(call.ptr) != nullptr);
  answer_about(call.ptr, call.attribute, call.data);
}

DRIVER_FUNCTION(cuMemGetAddressRange, 3) {
  working_context();
  const Mapping* mapping = the<AddressMap>().find(call.dptr);
  require(mapping != nullptr, CUDA_ERROR_NOT_FOUND);
  set_if_asked(call.pbase, mapping->address);
  set_if_asked(call.psize, mapping->size);
}

}  // namespace ptxstep::stand_in
