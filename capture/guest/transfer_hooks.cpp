// Copies and memsets are not recorded, but `replay --chain` needs to know where they wrote.

#include "capture/guest/copy_layout.hpp"
#include "capture/guest/session.hpp"

namespace ptxstep {
namespace {

/// The arguments of cuMemcpyWithAttributesAsync, which older headers lack.
struct CopyWithAttributes {
  CUdeviceptr dst;
  CUdeviceptr src;
  std::size_t ByteCount;  // NOLINT(readability-identifier-naming): as in the other copies.
  const void* attributes;
  CUstream hStream;  // NOLINT(readability-identifier-naming)
};

template <typename Arguments>
DeviceAddress destination_of(const Arguments& arguments) {
  if constexpr (requires { arguments.dstDevice; }) {
    return {arguments.dstDevice};
  } else if constexpr (requires { arguments.dstHost; }) {
    return {std::bit_cast<std::uint64_t>(arguments.dstHost)};
  } else {
    return {arguments.dst};
  }
}

template <typename Arguments>
std::optional<DeviceAddress> source_of(const Arguments& arguments) {
  if constexpr (requires { arguments.srcDevice; }) {
    return DeviceAddress{arguments.srcDevice};
  } else if constexpr (requires { arguments.src; }) {
    return DeviceAddress{arguments.src};
  } else if constexpr (requires { arguments.srcHost; }) {
    return DeviceAddress{std::bit_cast<std::uint64_t>(arguments.srcHost)};
  } else {
    return std::nullopt;
  }
}

/// Returns the size in bytes of a memset's element.
template <typename Arguments>
constexpr std::uint64_t element_size_of(const Arguments& arguments) {
  if constexpr (requires { arguments.ui; }) {
    return 4;
  } else {
    return requires { arguments.us; } ? 2 : 1;
  }
}

template <typename Operation>
std::vector<Transfer> transfers_of_box(const Operation& copy) {
  constexpr int pointer_operand = 1;
  const auto side_of = [&](const auto& operand) {
    const auto& at = operand.op.ptr;
    return operand.type != pointer_operand
               ? CopyLayout::Side{}
               : CopyLayout::Side{{at.ptr},
                                  at.rowLength != 0 ? at.rowLength : copy.extent.width,
                                  at.layerHeight != 0 ? at.layerHeight : copy.extent.height};
  };
  // With an array on one side, the extent counts its elements, whose size is not known here.
  const CopyLayout layout{side_of(copy.dst), side_of(copy.src), copy.extent.width,
                          copy.extent.height, copy.extent.depth};
  return copy.dst.type == pointer_operand ? layout.transfers() : std::vector<Transfer>();
}

template <typename Arguments>
std::vector<Transfer> transfers_in(const Arguments& arguments) {
  std::vector<Transfer> transfers;
  if constexpr (requires { arguments.pCopy; }) {
    transfers = CopyLayout::of(*arguments.pCopy).value_or(CopyLayout{.rows = 0}).transfers();
  } else if constexpr (requires { arguments.dstPitch; }) {
    transfers = CopyLayout{.to = {{arguments.dstDevice}, arguments.dstPitch},
                           .width = arguments.Width * element_size_of(arguments),
                           .rows = arguments.Height}
                    .transfers();
  } else if constexpr (requires { arguments.N; }) {
    transfers = {{{arguments.dstDevice}, arguments.N * element_size_of(arguments)}};
  } else if constexpr (requires { arguments.addr; }) {
    transfers = {{{arguments.addr}, sizeof arguments.value}};
  } else if constexpr (requires { arguments.paramArray; }) {
    transfers = transfers_of({arguments.paramArray, arguments.count});
  } else if constexpr (requires { arguments.dsts; }) {
    for (std::size_t i = 0; i < std::min(arguments.count, max_transfers); ++i) {
      transfers.push_back(
          {{arguments.dsts[i]}, arguments.sizes[i], DeviceAddress{arguments.srcs[i]}});
    }
  } else if constexpr (requires { arguments.opList; }) {
    for (std::size_t i = 0; i < arguments.numOps && transfers.size() < max_transfers; ++i) {
      std::ranges::copy(transfers_of_box(arguments.opList[i]), std::back_inserter(transfers));
    }
  } else {
    transfers = {{destination_of(arguments), arguments.ByteCount, source_of(arguments)}};
  }
  return transfers;
}

template <typename Arguments>
CUstream stream_in(const Arguments& arguments) {
  if constexpr (requires { arguments.hStream; }) {
    return arguments.hStream;
  } else if constexpr (requires { arguments.stream; }) {
    return arguments.stream;
  } else {
    return nullptr;
  }
}

void note_transfers(Session& session, std::vector<Transfer> transfers) {
  // Snapshots hold no pageable memory, so addresses in it are dropped.
  const auto is_known = [&](DeviceAddress address) {
    return session.memory().find(address).has_value();
  };
  std::erase_if(transfers, [&](const Transfer& each) { return !is_known(each.to); });
  for (Transfer& each : transfers) {
    each.from = each.from && is_known(*each.from) ? each.from : std::nullopt;
  }
  session.live().add_transfers(transfers);
}

bool is_memset(const DriverCall& call) {
  return std::string_view(call.data.functionName).starts_with("cuMemset");
}

/// Whether the host may wait for the transfer, or see its result.
template <typename Arguments>
bool may_tell_host(const DriverCall& call, const Arguments& arguments) {
  const auto leaves_device = [&](const Transfer& each) {
    const std::optional<Allocation> target = call.session.memory().find(each.to);
    return !target || target->kind != MemoryKind::Device;
  };
  return call.function.waits || std::ranges::any_of(transfers_in(arguments), leaves_device);
}

void look_at_collectives_first(const DriverCall& call, CUstream stream) {
  Session& session = call.session;
  if (!session.follower().awaits_collective()) {
    return;
  }
  if (const auto record = session.frameworks().running_operator()) {
    session.follower().before_work(*record, session.streams().find(stream, call.data.context));
  }
}

template <typename Arguments>
void on_transfer(const DriverCall& call) {
  const auto& arguments = call.arguments<Arguments>();
  CUstream stream = call.stream(stream_in(arguments));
  const bool is_captured = call.session.may_be_capturing() && is_being_captured(stream);
  if (call.session.watch().follows_operators() && call.has_succeeded()) {
    if (const auto record = call.session.frameworks().running_operator()) {
      Streams& streams = call.session.streams();
      const auto on = is_captured ? streams.find_captured(stream, call.data.context)
                                  : streams.find(stream, call.data.context);
      prepare_context(call.session, *on->context);
      call.session.follower().running().add_transfer(record, on, !is_memset(call), is_captured);
    } else {
      call.session.follower().on_unseen_write();
    }
  }
  if (is_captured) {
    if (call.is_entering()) {
      note_captured_node(call, stream, call.session.frameworks().caller());
    }
  } else if (call.is_entering()) {
    look_at_collectives_first(call, stream);
    take_turn(call, stream);
  } else if (call.has_succeeded() && !call.session.watch().is_post_mortem()) {
    note_transfers(call.session, transfers_in(arguments));
    if (call.session.tracks_order()) {
      call.session.order().add_transfer(*call.session.streams().find(stream, call.data.context),
                                        may_tell_host(call, arguments));
    }
  }
}

void on_wait_for_value(const DriverCall& call) { call.session.live().note_wait_for_value(); }

template <typename Arguments>
void on_memory_operations(const DriverCall& call) {
  on_transfer<Arguments>(call);
  const auto& arguments = call.arguments<Arguments>();
  if (call.has_succeeded() && transfers_in(arguments).size() != arguments.count) {
    on_wait_for_value(call);
  }
}

#if CUDA_VERSION >= 12080
struct BoxCopyWithAttributes {
  const CUDA_MEMCPY3D_BATCH_OP* opList;  // NOLINT(readability-identifier-naming): as in a batch.
  unsigned long long flags;
  CUstream hStream;                         // NOLINT(readability-identifier-naming)
  static constexpr std::size_t numOps = 1;  // NOLINT(readability-identifier-naming)
};
#endif

}  // namespace

#define PTXSTEP_TRANSFER(function) PTXSTEP_HOOK(function, on_transfer)

std::vector<HookRow> transfer_hooks() {
  return {
      PTXSTEP_TRANSFER(cuMemcpy),
      PTXSTEP_TRANSFER(cuMemcpyAsync),
      PTXSTEP_TRANSFER(cuMemcpyHtoD_v2),
      PTXSTEP_TRANSFER(cuMemcpyHtoDAsync_v2),
      PTXSTEP_TRANSFER(cuMemcpyDtoH_v2),
      PTXSTEP_TRANSFER(cuMemcpyDtoHAsync_v2),
      PTXSTEP_TRANSFER(cuMemcpyDtoD_v2),
      PTXSTEP_TRANSFER(cuMemcpyDtoDAsync_v2),
      PTXSTEP_TRANSFER(cuMemcpyAtoD_v2),
      PTXSTEP_TRANSFER(cuMemcpyAtoH_v2),
      PTXSTEP_TRANSFER(cuMemcpyAtoHAsync_v2),
      PTXSTEP_TRANSFER(cuMemcpyPeer),
      PTXSTEP_TRANSFER(cuMemcpyPeerAsync),
      PTXSTEP_TRANSFER(cuMemcpy2D_v2),
      PTXSTEP_TRANSFER(cuMemcpy2DAsync_v2),
      PTXSTEP_TRANSFER(cuMemcpy2DUnaligned_v2),
      PTXSTEP_TRANSFER(cuMemcpy3D_v2),
      PTXSTEP_TRANSFER(cuMemcpy3DAsync_v2),
      PTXSTEP_TRANSFER(cuMemcpy3DPeer),
      PTXSTEP_TRANSFER(cuMemcpy3DPeerAsync),
      {"cuMemcpyWithAttributesAsync", on_transfer<CopyWithAttributes>},
#if CUDA_VERSION >= 12080
      PTXSTEP_TRANSFER(cuMemcpyBatchAsync),
      PTXSTEP_TRANSFER(cuMemcpy3DBatchAsync),
      {"cuMemcpy3DWithAttributesAsync", on_transfer<BoxCopyWithAttributes>},
#endif
#if CUDA_VERSION >= 13000
      PTXSTEP_TRANSFER(cuMemcpyBatchAsync_v2),
      PTXSTEP_TRANSFER(cuMemcpy3DBatchAsync_v2),
#endif

      PTXSTEP_TRANSFER(cuMemsetD8_v2),
      PTXSTEP_TRANSFER(cuMemsetD8Async),
      PTXSTEP_TRANSFER(cuMemsetD16_v2),
      PTXSTEP_TRANSFER(cuMemsetD16Async),
      PTXSTEP_TRANSFER(cuMemsetD32_v2),
      PTXSTEP_TRANSFER(cuMemsetD32Async),
      PTXSTEP_TRANSFER(cuMemsetD2D8_v2),
      PTXSTEP_TRANSFER(cuMemsetD2D8Async),
      PTXSTEP_TRANSFER(cuMemsetD2D16_v2),
      PTXSTEP_TRANSFER(cuMemsetD2D16Async),
      PTXSTEP_TRANSFER(cuMemsetD2D32_v2),
      PTXSTEP_TRANSFER(cuMemsetD2D32Async),

      PTXSTEP_TRANSFER(cuStreamWriteValue32_v2),
      PTXSTEP_TRANSFER(cuStreamWriteValue64_v2),
      PTXSTEP_HOOK(cuStreamBatchMemOp_v2, on_memory_operations),
      {"cuStreamWriteValue32", on_transfer<cuStreamWriteValue32_v2_params>},
      {"cuStreamWriteValue64", on_transfer<cuStreamWriteValue64_v2_params>},
      {"cuStreamBatchMemOp", on_memory_operations<cuStreamBatchMemOp_v2_params>},
      {"cuStreamWaitValue32", on_wait_for_value},
      {"cuStreamWaitValue32_v2", on_wait_for_value},
      {"cuStreamWaitValue64", on_wait_for_value},
      {"cuStreamWaitValue64_v2", on_wait_for_value},
  };
}

#undef PTXSTEP_TRANSFER

}  // namespace ptxstep
