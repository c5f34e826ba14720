// A program describes its own pool with NVTX's memory annotations: a heap is a segment, and a
// region is a block. A handle is the address that its heap or region starts at.

#if __has_include(<nvtx3/nvToolsExtMem.h>)

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExtMem.h>
#define NVTX_EXT_TYPES_GUARD
#include <nvtx3/nvtxDetail/nvtxExtTypes.h>

#include "capture/frameworks/frameworks.hpp"
#include "capture/guest/nvtx_payloads.hpp"

namespace ptxstep {
namespace {

DeviceAddress address_in(const void* pointer) { return {std::bit_cast<std::uint64_t>(pointer)}; }

/// The elements of a batch may be larger than this version of NVTX knows.
template <typename Element>
const Element& element_in(const void* elements, std::size_t size, std::size_t index) {
  return *reinterpret_cast<const Element*>(static_cast<const char*>(elements) + index * size);
}

nvtxMemHeapHandle_t register_heap(nvtxDomainHandle_t /*domain*/, const nvtxMemHeapDesc_t* heap) {
  if (heap == nullptr || heap->type != NVTX_MEM_TYPE_VIRTUAL_ADDRESS ||
      heap->usage != NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR || heap->typeSpecificDesc == nullptr) {
    return nullptr;
  }
  const auto& range = *static_cast<const nvtxMemVirtualRangeDesc_t*>(heap->typeSpecificDesc);
  process_pools().guarded([&] { process_pools().add_segment(address_in(range.ptr), range.size); });
  return static_cast<nvtxMemHeapHandle_t>(const_cast<void*>(range.ptr));
}

template <bool is_kept>
void empty_heap(nvtxDomainHandle_t /*domain*/, nvtxMemHeapHandle_t heap) {
  PoolMap& pools = process_pools();
  pools.guarded([&] {
    if (const std::optional<PoolRange> segment = pools.segment_at(address_in(heap))) {
      is_kept ? pools.add_segment(segment->address, segment->size)
              : pools.remove_segments(segment->address, segment->size);
    }
  });
}

void add_region(const nvtxMemVirtualRangeDesc_t& range) {
  PoolMap& pools = process_pools();
  pools.guarded([&] {
    // A region of the process-wide heap says nothing of the memory around it.
    if (!pools.segment_at(address_in(range.ptr))) {
      pools.add_segment(address_in(range.ptr), range.size);
    }
    pools.add_block(address_in(range.ptr), range.size);
  });
}

void register_regions(nvtxDomainHandle_t /*domain*/, const nvtxMemRegionsRegisterBatch_t* batch) {
  const bool is_known = batch != nullptr && batch->regionType == NVTX_MEM_TYPE_VIRTUAL_ADDRESS;
  for (std::size_t i = 0; is_known && i < batch->regionCount; ++i) {
    const auto& range = element_in<nvtxMemVirtualRangeDesc_t>(batch->regionDescElements,
                                                              batch->regionDescElementSize, i);
    add_region(range);
    if (batch->regionHandleElementsOut != nullptr) {
      batch->regionHandleElementsOut[i] =
          static_cast<nvtxMemRegionHandle_t>(const_cast<void*>(range.ptr));
    }
  }
}

void resize_regions(nvtxDomainHandle_t /*domain*/, const nvtxMemRegionsResizeBatch_t* batch) {
  const bool is_known = batch != nullptr && batch->regionType == NVTX_MEM_TYPE_VIRTUAL_ADDRESS;
  for (std::size_t i = 0; is_known && i < batch->regionDescCount; ++i) {
    add_region(element_in<nvtxMemVirtualRangeDesc_t>(batch->regionDescElements,
                                                     batch->regionDescElementSize, i));
  }
}

void unregister_regions(nvtxDomainHandle_t /*domain*/,
                        const nvtxMemRegionsUnregisterBatch_t* batch) {
  for (std::size_t i = 0; batch != nullptr && i < batch->refCount; ++i) {
    const auto& region =
        element_in<nvtxMemRegionRef_t>(batch->refElements, batch->refElementSize, i);
    process_pools().guarded([&] { process_pools().remove_block(address_in(region.pointer)); });
  }
}

void name_regions(nvtxDomainHandle_t /*domain*/, const nvtxMemRegionsNameBatch_t* batch) {
  for (std::size_t i = 0; batch != nullptr && i < batch->regionCount; ++i) {
    const auto& named =
        element_in<nvtxMemRegionNameDesc_t>(batch->regionElements, batch->regionElementSize, i);
    // The guest's handle for a registered string is the address of its text.
    const bool is_text =
        named.nameType == NVTX_MESSAGE_TYPE_ASCII || named.nameType == NVTX_MESSAGE_TYPE_REGISTERED;
    if (is_text && named.name.ascii != nullptr) {
      process_pools().guarded(
          [&] { process_pools().name_block(address_in(named.region.pointer), named.name.ascii); });
    }
  }
}

}  // namespace
}  // namespace ptxstep

/// Each library that uses one of NVTX's extensions calls this.
// NOLINTNEXTLINE(readability-identifier-naming): NVTX chose the name.
extern "C" __attribute__((visibility("default"))) int InitializeInjectionNvtxExtension(
    nvtxExtModuleInfo_t* extension) {
  using namespace ptxstep;
  if (extension->segmentsCount == 0) {
    return 1;
  }
  if (extension->moduleId != NVTX_EXT_MODULEID_MEM) {
    const nvtxExtModuleSegment_t& segment = extension->segments[0];
    install_payload_handlers(extension->moduleId, {segment.functionSlots, segment.slotCount});
    return 1;
  }
  const auto install = [&segment = extension->segments[0]](std::size_t slot, auto* handler) {
    if (slot < segment.slotCount) {
      segment.functionSlots[slot] = reinterpret_cast<std::intptr_t>(handler);
    }
  };
  install(NVTX3EXT_CBID_nvtxMemHeapRegister, register_heap);
  install(NVTX3EXT_CBID_nvtxMemHeapUnregister, empty_heap<false>);
  install(NVTX3EXT_CBID_nvtxMemHeapReset, empty_heap<true>);
  install(NVTX3EXT_CBID_nvtxMemRegionsRegister, register_regions);
  install(NVTX3EXT_CBID_nvtxMemRegionsResize, resize_regions);
  install(NVTX3EXT_CBID_nvtxMemRegionsUnregister, unregister_regions);
  install(NVTX3EXT_CBID_nvtxMemRegionsName, name_regions);
  return 1;
}

#endif
