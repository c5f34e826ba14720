#pragma once

// The functions that the instruction table names, by the file that holds them.

namespace ptxstep::ptx {

class Decoder;

// integer.cpp
void lower_add(Decoder& d);
void lower_addc(Decoder& d);
void lower_sub(Decoder& d);
void lower_subc(Decoder& d);
void lower_mul(Decoder& d);
void lower_mad(Decoder& d);
void lower_madc(Decoder& d);
void lower_mul24(Decoder& d);
void lower_mad24(Decoder& d);
void lower_div(Decoder& d);
void lower_rem(Decoder& d);
void lower_abs(Decoder& d);
void lower_neg(Decoder& d);
void lower_min(Decoder& d);
void lower_max(Decoder& d);
void lower_sad(Decoder& d);
void lower_dp4a(Decoder& d);
void lower_dp2a(Decoder& d);

// bitwise.cpp
void lower_and(Decoder& d);
void lower_or(Decoder& d);
void lower_xor(Decoder& d);
void lower_not(Decoder& d);
void lower_cnot(Decoder& d);
void lower_shl(Decoder& d);
void lower_shr(Decoder& d);
void lower_shf(Decoder& d);
void lower_popc(Decoder& d);
void lower_clz(Decoder& d);
void lower_brev(Decoder& d);
void lower_bfind(Decoder& d);
void lower_fns(Decoder& d);
void lower_bfe(Decoder& d);
void lower_bfi(Decoder& d);
void lower_bmsk(Decoder& d);
void lower_szext(Decoder& d);
void lower_prmt(Decoder& d);
void lower_lop3(Decoder& d);

// comparison.cpp
void lower_setp(Decoder& d);
void lower_set(Decoder& d);
void lower_selp(Decoder& d);
void lower_slct(Decoder& d);

// conversion.cpp
void lower_cvt(Decoder& d);

// memory.cpp
void lower_ld(Decoder& d);
void lower_st(Decoder& d);
void lower_cvta(Decoder& d);
void lower_isspacep(Decoder& d);

// atomic.cpp
void lower_atom(Decoder& d);
void lower_red(Decoder& d);

// collective.cpp
void lower_shfl(Decoder& d);
void lower_vote(Decoder& d);
void lower_match(Decoder& d);
void lower_redux(Decoder& d);
void lower_activemask(Decoder& d);
void lower_elect(Decoder& d);

// control.cpp
void lower_bra(Decoder& d);
void lower_brx(Decoder& d);
void lower_call(Decoder& d);
void lower_ret(Decoder& d);
void lower_exit(Decoder& d);
void lower_trap(Decoder& d);
void lower_bar(Decoder& d);
void lower_nanosleep(Decoder& d);
void lower_griddepcontrol(Decoder& d);

// floating.cpp
void lower_float_add(Decoder& d);
void lower_float_sub(Decoder& d);
void lower_float_mul(Decoder& d);
void lower_float_fma(Decoder& d);
void lower_float_div(Decoder& d);
void lower_float_rcp(Decoder& d);
void lower_float_sqrt(Decoder& d);
void lower_float_abs(Decoder& d);
void lower_float_neg(Decoder& d);
void lower_float_min(Decoder& d);
void lower_float_max(Decoder& d);
void lower_float_copysign(Decoder& d);
void lower_float_testp(Decoder& d);

// approximate.cpp
void lower_approximate_div(Decoder& d);
void lower_approximate_rcp(Decoder& d);
void lower_approximate_sqrt(Decoder& d);
void lower_rsqrt(Decoder& d);
void lower_sin(Decoder& d);
void lower_cos(Decoder& d);
void lower_lg2(Decoder& d);
void lower_ex2(Decoder& d);
void lower_tanh(Decoder& d);

// move.cpp
void lower_mov(Decoder& d);

// hints.cpp
void lower_membar(Decoder& d);
void lower_fence(Decoder& d);
void lower_prefetch(Decoder& d);
void lower_createpolicy(Decoder& d);
void lower_cache_control(Decoder& d);
void lower_pmevent(Decoder& d);

// stack.cpp
void lower_alloca(Decoder& d);
void lower_stacksave(Decoder& d);
void lower_stackrestore(Decoder& d);

// video.cpp
void lower_video(Decoder& d);

}  // namespace ptxstep::ptx
