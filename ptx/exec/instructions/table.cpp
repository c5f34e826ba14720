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
    {"abs", lower_abs, lower_float_abs},
    {"activemask", lower_activemask},
    {"add", lower_add, lower_float_add},
    {"addc", lower_addc},
    {"alloca", lower_alloca},
    {"and", lower_and},
    {"applypriority", lower_cache_control},
    {"atom", lower_atom},
    {"bar", lower_bar},
    {"barrier", lower_bar},
    {"bfe", lower_bfe},
    {"bfi", lower_bfi},
    {"bfind", lower_bfind},
    {"bmsk", lower_bmsk},
    {"bra", lower_bra},
    {"brev", lower_brev},
    {"brkpt", lower_trap},
    {"brx", lower_brx},
    {"call", lower_call},
    {"clusterlaunchcontrol", nullptr, nullptr, "launch control of clusters"},
    {"clz", lower_clz},
    {"cnot", lower_cnot},
    {"copysign", lower_float_copysign},
    {"cos", lower_cos},
    {"cp", lower_cp},
    {"createpolicy", lower_createpolicy},
    {"cvt", lower_cvt},
    {"cvta", lower_cvta},
    {"discard", lower_cache_control},
    {"div", lower_div, lower_float_div},
    {"dp2a", lower_dp2a},
    {"dp4a", lower_dp4a},
    {"elect", lower_elect},
    {"ex2", lower_ex2},
    {"exit", lower_exit},
    {"fence", lower_fence},
    {"fma", lower_float_fma},
    {"fns", lower_fns},
    {"getctarank", lower_getctarank},
    {"griddepcontrol", lower_griddepcontrol},
    {"isspacep", lower_isspacep},
    {"istypep", nullptr, nullptr, textures},
    {"ld", lower_ld},
    {"ldmatrix", lower_ldmatrix},
    {"ldu", lower_ld},
    {"lg2", lower_lg2},
    {"lop3", lower_lop3},
    {"mad", lower_mad, lower_float_fma},
    {"mad24", lower_mad24},
    {"madc", lower_madc},
    {"mapa", lower_mapa},
    {"match", lower_match},
    {"max", lower_max, lower_float_max},
    {"mbarrier", lower_mbarrier},
    {"membar", lower_membar},
    {"min", lower_min, lower_float_min},
    {"mma", lower_mma},
    {"mov", lower_mov},
    {"movmatrix", lower_movmatrix},
    {"mul", lower_mul, lower_float_mul},
    {"mul24", lower_mul24},
    {"multimem", nullptr, nullptr, multimem},
    {"nanosleep", lower_nanosleep},
    {"neg", lower_neg, lower_float_neg},
    {"not", lower_not},
    {"or", lower_or},
    {"pmevent", lower_pmevent},
    {"popc", lower_popc},
    {"prefetch", lower_prefetch},
    {"prefetchu", lower_prefetch},
    {"prmt", lower_prmt},
    {"rcp", lower_float_rcp},
    {"red", lower_red},
    {"redux", lower_redux},
    {"rem", lower_rem},
    {"ret", lower_ret},
    {"rsqrt", lower_rsqrt},
    {"sad", lower_sad},
    {"selp", lower_selp},
    {"set", lower_set},
    {"setmaxnreg", lower_setmaxnreg},
    {"setp", lower_setp},
    {"shf", lower_shf},
    {"shfl", lower_shfl},
    {"shl", lower_shl},
    {"shr", lower_shr},
    {"sin", lower_sin},
    {"slct", lower_slct},
    {"sqrt", lower_float_sqrt},
    {"st", lower_st},
    {"stackrestore", lower_stackrestore},
    {"stacksave", lower_stacksave},
    {"stmatrix", lower_stmatrix},
    {"sub", lower_sub, lower_float_sub},
    {"subc", lower_subc},
    {"suld", nullptr, nullptr, textures},
    {"suq", nullptr, nullptr, textures},
    {"sured", nullptr, nullptr, textures},
    {"sust", nullptr, nullptr, textures},
    {"szext", lower_szext},
    {"tanh", lower_tanh},
    {"tcgen05", nullptr, nullptr, tensor_cores},
    {"tensormap", lower_tensormap},
    {"testp", lower_float_testp},
    {"tex", nullptr, nullptr, textures},
    {"tld4", nullptr, nullptr, textures},
    {"trap", lower_trap},
    {"txq", nullptr, nullptr, textures},
    {"vabsdiff", lower_video},
    {"vabsdiff2", lower_video},
    {"vabsdiff4", lower_video},
    {"vadd", lower_video},
    {"vadd2", lower_video},
    {"vadd4", lower_video},
    {"vavrg2", lower_video},
    {"vavrg4", lower_video},
    {"vmad", lower_video},
    {"vmax", lower_video},
    {"vmax2", lower_video},
    {"vmax4", lower_video},
    {"vmin", lower_video},
    {"vmin2", lower_video},
    {"vmin4", lower_video},
    {"vote", lower_vote},
    {"vset", lower_video},
    {"vset2", lower_video},
    {"vset4", lower_video},
    {"vshl", lower_video},
    {"vshr", lower_video},
    {"vsub", lower_video},
    {"vsub2", lower_video},
    {"vsub4", lower_video},
    {"wgmma", lower_wgmma},
    {"wmma", lower_wmma},
    {"xor", lower_xor},
});

static_assert(std::ranges::is_sorted(instruction_rows, {}, &InstructionRow::mnemonic));

}  // namespace

std::span<const InstructionRow> instruction_table() { return instruction_rows; }

void lower_instruction(Decoder& decoder) {
  const std::string_view mnemonic = decoder.instruction().mnemonic;
  const auto rows = instruction_table();
  const auto row = std::ranges::lower_bound(rows, mnemonic, {}, &InstructionRow::mnemonic);
  if (row == rows.end() || row->mnemonic != mnemonic) {
    decoder.unsupported(fmt::format("any instruction named '{}'", mnemonic));
  }
  if (row->lower == nullptr) {
    decoder.unsupported(row->missing);
  }
  const bool is_floating = row->lower_float != nullptr && decoder.has_type_in(float_types);
  (is_floating ? row->lower_float : row->lower)(decoder);
  decoder.finish();
}

}  // namespace ptxstep::ptx
