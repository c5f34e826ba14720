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

constexpr std::string_view cache_policies = "cache control";
constexpr std::string_view clusters = "instructions that span a cluster";
constexpr std::string_view dynamic_stack = "dynamic stack allocation";
constexpr std::string_view multimem = "memory that spans GPUs";
constexpr std::string_view profiling = "performance counters";
constexpr std::string_view tensor_cores = "tensor-core instructions";
constexpr std::string_view textures = "textures and surfaces";
constexpr std::string_view video = "video instructions";

constexpr auto instruction_rows = std::to_array<InstructionRow>({
    {"abs", lower_abs, lower_float_abs},
    {"activemask", lower_activemask},
    {"add", lower_add, lower_float_add},
    {"addc", lower_addc},
    {"alloca", nullptr, nullptr, dynamic_stack},
    {"and", lower_and},
    {"applypriority", nullptr, nullptr, cache_policies},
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
    {"clusterlaunchcontrol", nullptr, nullptr, clusters},
    {"clz", lower_clz},
    {"cnot", lower_cnot},
    {"copysign", lower_float_copysign},
    {"cos", lower_float_cos},
    {"cp", lower_cp},
    {"createpolicy", lower_createpolicy},
    {"cvt", lower_cvt},
    {"cvta", lower_cvta},
    {"discard", nullptr, nullptr, cache_policies},
    {"div", lower_div, lower_float_div},
    {"dp2a", lower_dp2a},
    {"dp4a", lower_dp4a},
    {"elect", lower_elect},
    {"ex2", lower_float_ex2},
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
    {"lg2", lower_float_lg2},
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
    {"pmevent", nullptr, nullptr, profiling},
    {"popc", lower_popc},
    {"prefetch", lower_prefetch},
    {"prefetchu", lower_prefetch},
    {"prmt", lower_prmt},
    {"rcp", lower_float_rcp},
    {"red", lower_red},
    {"redux", lower_redux},
    {"rem", lower_rem},
    {"ret", lower_ret},
    {"rsqrt", lower_float_rsqrt},
    {"sad", lower_sad},
    {"selp", lower_selp},
    {"set", lower_set},
    {"setmaxnreg", lower_setmaxnreg},
    {"setp", lower_setp},
    {"shf", lower_shf},
    {"shfl", lower_shfl},
    {"shl", lower_shl},
    {"shr", lower_shr},
    {"sin", lower_float_sin},
    {"slct", lower_slct},
    {"sqrt", lower_float_sqrt},
    {"st", lower_st},
    {"stackrestore", nullptr, nullptr, dynamic_stack},
    {"stacksave", nullptr, nullptr, dynamic_stack},
    {"stmatrix", lower_stmatrix},
    {"sub", lower_sub, lower_float_sub},
    {"subc", lower_subc},
    {"suld", nullptr, nullptr, textures},
    {"suq", nullptr, nullptr, textures},
    {"sured", nullptr, nullptr, textures},
    {"sust", nullptr, nullptr, textures},
    {"szext", lower_szext},
    {"tanh", lower_float_tanh},
    {"tcgen05", nullptr, nullptr, tensor_cores},
    {"tensormap", lower_tensormap},
    {"testp", lower_float_testp},
    {"tex", nullptr, nullptr, textures},
    {"tld4", nullptr, nullptr, textures},
    {"trap", lower_trap},
    {"txq", nullptr, nullptr, textures},
    {"vabsdiff", nullptr, nullptr, video},
    {"vabsdiff2", nullptr, nullptr, video},
    {"vabsdiff4", nullptr, nullptr, video},
    {"vadd", nullptr, nullptr, video},
    {"vadd2", nullptr, nullptr, video},
    {"vadd4", nullptr, nullptr, video},
    {"vavrg2", nullptr, nullptr, video},
    {"vavrg4", nullptr, nullptr, video},
    {"vmad", nullptr, nullptr, video},
    {"vmax", nullptr, nullptr, video},
    {"vmax2", nullptr, nullptr, video},
    {"vmax4", nullptr, nullptr, video},
    {"vmin", nullptr, nullptr, video},
    {"vmin2", nullptr, nullptr, video},
    {"vmin4", nullptr, nullptr, video},
    {"vote", lower_vote},
    {"vset", nullptr, nullptr, video},
    {"vset2", nullptr, nullptr, video},
    {"vset4", nullptr, nullptr, video},
    {"vshl", nullptr, nullptr, video},
    {"vshr", nullptr, nullptr, video},
    {"vsub", nullptr, nullptr, video},
    {"vsub2", nullptr, nullptr, video},
    {"vsub4", nullptr, nullptr, video},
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
