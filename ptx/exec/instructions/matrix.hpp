#pragma once

namespace ptxstep::ptx {

class Decoder;

void lower_ldmatrix(Decoder& d);
void lower_stmatrix(Decoder& d);
void lower_movmatrix(Decoder& d);
void lower_mma(Decoder& d);
void lower_wmma(Decoder& d);
void lower_wgmma(Decoder& d);
void lower_setmaxnreg(Decoder& d);

}  // namespace ptxstep::ptx
