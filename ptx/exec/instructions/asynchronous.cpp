#include "ptx/exec/instructions/asynchronous.hpp"

#include "ptx/exec/lower/decoder.hpp"

namespace ptxstep::ptx {

void lower_cp(Decoder& d) { d.unsupported("asynchronous instructions"); }
void lower_mbarrier(Decoder& d) { d.unsupported("asynchronous instructions"); }
void lower_tensormap(Decoder& d) { d.unsupported("asynchronous instructions"); }
void lower_st_async(Decoder& d) { d.unsupported("asynchronous instructions"); }
void lower_red_async(Decoder& d) { d.unsupported("asynchronous instructions"); }

}  // namespace ptxstep::ptx
