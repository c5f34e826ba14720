#include "ptx/exec/instructions/table.hpp"

#include <algorithm>
#include <array>

#include "ptx/exec/instructions/asynchronous.hpp"
#include "ptx/exec/instructions/cluster.hpp"
#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/instructions/matrix.hpp"
#include "ptx/exec/lower/decoder.hpp"

namespace ptxstep::ptx {
namespace {

constexpr std::string_view multimem = "memory that spans GPUs";
constexpr std::string_view tensor_cores = "tensor-core instructions";
constexpr std::string_view textures = "textures and surfaces";

constexpr auto instruction_rows = std::to_array<InstructionRow>({
    {Opcode::Abs, lower_abs, lower_float_abs},
    {Opcode::Activemask, lower_activemask},
    {Opcode::Add, lower_add, lower_float_add},
    {Opcode::Addc, lower_addc},
    {Opcode::Alloca, lower_alloca},
    {Opcode::And, lower_and},
    {Opcode::Applypriority, lower_cache_control},
    {Opcode::Atom, lower_atom},
    {Opcode::Bar, lower_bar},
    {Opcode::Barrier, lower_bar},
    {Opcode::Bfe, lower_bfe},
    {Opcode::Bfi, lower_bfi},
    {Opcode::Bfind, lower_bfind},
    {Opcode::Bmsk, lower_bmsk},
    {Opcode::Bra, lower_bra},
    {Opcode::Brev, lower_brev},
    {Opcode::Brkpt, lower_trap},
    {Opcode::Brx, lower_brx},
    {Opcode::Call, lower_call},
    {Opcode::Clusterlaunchcontrol, nullptr, nullptr, "launch control of clusters"},
    {Opcode::Clz, lower_clz},
    {Opcode::Cnot, lower_cnot},
    {Opcode::Copysign, lower_float_copysign},
    {Opcode::Cos, lower_cos},
    {Opcode::Cp, lower_cp},
    {Opcode::Createpolicy, lower_createpolicy},
    {Opcode::Cvt, lower_cvt},
    {Opcode::Cvta, lower_cvta},
    {Opcode::Discard, lower_cache_control},
    {Opcode::Div, lower_div, lower_float_div},
    {Opcode::Dp2a, lower_dp2a},
    {Opcode::Dp4a, lower_dp4a},
    {Opcode::Elect, lower_elect},
    {Opcode::Ex2, lower_ex2},
    {Opcode::Exit, lower_exit},
    {Opcode::Fence, lower_fence},
    {Opcode::Fma, lower_float_fma},
    {Opcode::Fns, lower_fns},
    {Opcode::Getctarank, lower_getctarank},
    {Opcode::Griddepcontrol, lower_griddepcontrol},
    {Opcode::Isspacep, lower_isspacep},
    {Opcode::Istypep, nullptr, nullptr, textures},
    {Opcode::Ld, lower_ld},
    {Opcode::Ldmatrix, lower_ldmatrix},
    {Opcode::Ldu, lower_ld},
    {Opcode::Lg2, lower_lg2},
    {Opcode::Lop3, lower_lop3},
    {Opcode::Mad, lower_mad, lower_float_fma},
    {Opcode::Mad24, lower_mad24},
    {Opcode::Madc, lower_madc},
    {Opcode::Mapa, lower_mapa},
    {Opcode::Match, lower_match},
    {Opcode::Max, lower_max, lower_float_max},
    {Opcode::Mbarrier, lower_mbarrier},
    {Opcode::Membar, lower_membar},
    {Opcode::Min, lower_min, lower_float_min},
    {Opcode::Mma, lower_mma},
    {Opcode::Mov, lower_mov},
    {Opcode::Movmatrix, lower_movmatrix},
    {Opcode::Mul, lower_mul, lower_float_mul},
    {Opcode::Mul24, lower_mul24},
    {Opcode::Multimem, nullptr, nullptr, multimem},
    {Opcode::Nanosleep, lower_nanosleep},
    {Opcode::Neg, lower_neg, lower_float_neg},
    {Opcode::Not, lower_not},
    {Opcode::Or, lower_or},
    {Opcode::Pmevent, lower_pmevent},
    {Opcode::Popc, lower_popc},
    {Opcode::Prefetch, lower_prefetch},
    {Opcode::Prefetchu, lower_prefetch},
    {Opcode::Prmt, lower_prmt},
    {Opcode::Rcp, lower_float_rcp},
    {Opcode::Red, lower_red},
    {Opcode::Redux, lower_redux},
    {Opcode::Rem, lower_rem},
    {Opcode::Ret, lower_ret},
    {Opcode::Rsqrt, lower_rsqrt},
    {Opcode::Sad, lower_sad},
    {Opcode::Selp, lower_selp},
    {Opcode::Set, lower_set},
    {Opcode::Setmaxnreg, lower_setmaxnreg},
    {Opcode::Setp, lower_setp},
    {Opcode::Shf, lower_shf},
    {Opcode::Shfl, lower_shfl},
    {Opcode::Shl, lower_shl},
    {Opcode::Shr, lower_shr},
    {Opcode::Sin, lower_sin},
    {Opcode::Slct, lower_slct},
    {Opcode::Sqrt, lower_float_sqrt},
    {Opcode::St, lower_st},
    {Opcode::Stackrestore, lower_stackrestore},
    {Opcode::Stacksave, lower_stacksave},
    {Opcode::Stmatrix, lower_stmatrix},
    {Opcode::Sub, lower_sub, lower_float_sub},
    {Opcode::Subc, lower_subc},
    {Opcode::Suld, nullptr, nullptr, textures},
    {Opcode::Suq, nullptr, nullptr, textures},
    {Opcode::Sured, nullptr, nullptr, textures},
    {Opcode::Sust, nullptr, nullptr, textures},
    {Opcode::Szext, lower_szext},
    {Opcode::Tanh, lower_tanh},
    {Opcode::Tcgen05, nullptr, nullptr, tensor_cores},
    {Opcode::Tensormap, lower_tensormap},
    {Opcode::Testp, lower_float_testp},
    {Opcode::Tex, nullptr, nullptr, textures},
    {Opcode::Tld4, nullptr, nullptr, textures},
    {Opcode::Trap, lower_trap},
    {Opcode::Txq, nullptr, nullptr, textures},
    {Opcode::Vabsdiff, lower_video},
    {Opcode::Vabsdiff2, lower_video},
    {Opcode::Vabsdiff4, lower_video},
    {Opcode::Vadd, lower_video},
    {Opcode::Vadd2, lower_video},
    {Opcode::Vadd4, lower_video},
    {Opcode::Vavrg2, lower_video},
    {Opcode::Vavrg4, lower_video},
    {Opcode::Vmad, lower_video},
    {Opcode::Vmax, lower_video},
    {Opcode::Vmax2, lower_video},
    {Opcode::Vmax4, lower_video},
    {Opcode::Vmin, lower_video},
    {Opcode::Vmin2, lower_video},
    {Opcode::Vmin4, lower_video},
    {Opcode::Vote, lower_vote},
    {Opcode::Vset, lower_video},
    {Opcode::Vset2, lower_video},
    {Opcode::Vset4, lower_video},
    {Opcode::Vshl, lower_video},
    {Opcode::Vshr, lower_video},
    {Opcode::Vsub, lower_video},
    {Opcode::Vsub2, lower_video},
    {Opcode::Vsub4, lower_video},
    {Opcode::Wgmma, lower_wgmma},
    {Opcode::Wmma, lower_wmma},
    {Opcode::Xor, lower_xor},
});

static_assert(instruction_rows.size() == static_cast<std::size_t>(Opcode::Unknown) &&
              std::ranges::is_sorted(instruction_rows, {}, &InstructionRow::opcode));

}  // namespace

std::span<const InstructionRow> instruction_table() { return instruction_rows; }

void lower_instruction(Decoder& decoder) {
  const Instruction& instruction = decoder.instruction();
  if (instruction.opcode == Opcode::Unknown) {
    decoder.unsupported(fmt::format("any instruction named '{}'", instruction.mnemonic));
  }
  const InstructionRow& row = instruction_rows.at(static_cast<std::size_t>(instruction.opcode));
  if (row.lower == nullptr) {
    decoder.unsupported(row.missing);
  }
  const bool is_floating = row.lower_float != nullptr && decoder.has_type_in(float_types);
  (is_floating ? row.lower_float : row.lower)(decoder);
  decoder.finish();
}

}  // namespace ptxstep::ptx
