#include "ptx/exec/instructions/matrix.hpp"

#include "ptx/exec/lower/decoder.hpp"

namespace ptxstep::ptx {

void lower_ldmatrix(Decoder& d) { d.unsupported("matrix instructions"); }
void lower_stmatrix(Decoder& d) { d.unsupported("matrix instructions"); }
void lower_movmatrix(Decoder& d) { d.unsupported("matrix instructions"); }
void lower_mma(Decoder& d) { d.unsupported("matrix instructions"); }
void lower_wmma(Decoder& d) { d.unsupported("matrix instructions"); }
void lower_wgmma(Decoder& d) { d.unsupported("matrix instructions"); }
void lower_setmaxnreg(Decoder& d) { d.unsupported("matrix instructions"); }

}  // namespace ptxstep::ptx
