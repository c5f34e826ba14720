#pragma once

namespace ptxstep::ptx {

class Decoder;

#define PTX_LOWERING(opcode, lower) void lower(Decoder& d);
#define PTX_LOWERING_WITH_FLOAT(opcode, lower, lower_float) \
  PTX_LOWERING(opcode, lower) PTX_LOWERING(opcode, lower_float)
#define PTX_UNSUPPORTED(opcode, feature)
#include "ptx/exec/instructions/table.def"

// Forms that one of those functions hands on to another file.
void lower_approximate_div(Decoder& d);
void lower_approximate_rcp(Decoder& d);
void lower_approximate_sqrt(Decoder& d);
void lower_st_async(Decoder& d);
void lower_red_async(Decoder& d);
void lower_cp_async_mbarrier(Decoder& d);
void lower_cp_bulk(Decoder& d);
void lower_cp_tensor(Decoder& d);
void lower_cluster_barrier(Decoder& d);
void lower_tcgen05_mma(Decoder& d);
void lower_tcgen05_cp(Decoder& d);

}  // namespace ptxstep::ptx
