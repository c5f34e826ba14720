#pragma once

namespace ptxstep::ptx {

class Decoder;

void lower_cp(Decoder& d);
void lower_mbarrier(Decoder& d);
void lower_tensormap(Decoder& d);
void lower_st_async(Decoder& d);
void lower_red_async(Decoder& d);

// The forms of cp, once the modifiers that name them are taken.
void lower_cp_async_mbarrier(Decoder& d);
void lower_cp_bulk(Decoder& d);
void lower_cp_tensor(Decoder& d);

}  // namespace ptxstep::ptx
