#include "replay/operators/operator_kinds.hpp"

#include <array>

#include "base/text.hpp"

namespace ptxstep {
namespace {

/// The arguments of an operator that computes left × right + bias.
struct ProductOperator {
  std::string_view name;
  std::string_view left;
  std::string_view right;
  std::string_view bias;
};

constexpr std::array product_operators{ProductOperator{"linear", "input", "weight", "bias"},
                                       ProductOperator{"matmul", "self", "other", ""},
                                       ProductOperator{"mm", "self", "mat2", ""},
                                       ProductOperator{"bmm", "self", "mat2", ""},
                                       ProductOperator{"addmm", "mat1", "mat2", "self"},
                                       ProductOperator{"baddbmm", "batch1", "batch2", "self"}};

/// "mm" for "aten::mm" and "aten::mm.out". Empty for an operator of another library.
std::string_view aten_name(std::string_view name) {
  constexpr std::string_view prefix = "aten::";
  return name.starts_with(prefix) ? name.substr(0, name.find('.')).substr(prefix.size()) : "";
}

const ProductOperator* find_product(std::string_view name) {
  const auto* found = std::ranges::find(product_operators, aten_name(name), &ProductOperator::name);
  return found == product_operators.end() ? nullptr : found;
}

}  // namespace

std::string operator_kind(std::string_view name) {
  const std::string_view plain = aten_name(name);
  if (find_product(name) != nullptr) {
    return "a matrix product";
  }
  if (is_among(plain, {"conv1d", "conv2d", "conv3d", "convolution", "_convolution"})) {
    return "a convolution";
  }
  if (contains(plain, "scaled_dot_product") && plain.ends_with("attention")) {
    return "attention";
  }
  // Inductor numbers its kernels in the order in which it writes them.
  if (name.starts_with("triton_") && parse_unsigned(name.substr(name.rfind('_') + 1))) {
    name = name.substr(0, name.rfind('_'));
  }
  return std::string(name);
}

OperandKey operand_key(std::string_view operator_name, std::string_view argument) {
  if (const ProductOperator* product = find_product(operator_name)) {
    if (argument == product->left) {
      return {"left"};
    }
    if (argument == product->right) {
      return {"right", product->name == "linear"};
    }
    if (argument == product->bias) {
      return {"bias"};
    }
  }
  if (is_among(argument, {"out[0]", "output"})) {
    return {"out"};
  }
  return {std::string(argument == "attn_bias" ? "attn_mask" : argument)};
}

bool adds_with_atomics(std::string_view name) {
  std::string_view plain = aten_name(name);
  plain.remove_suffix(plain.ends_with('_') ? 1 : 0);
  return is_among(plain, {"index_add", "index_reduce", "scatter_add", "scatter_reduce", "put",
                          "bincount", "histc", "index_select_backward", "gather_backward",
                          "grid_sampler_2d_backward", "upsample_bilinear2d_backward",
                          "upsample_bicubic2d_backward", "_adaptive_avg_pool2d_backward"});
}

bool is_collective(const OperatorSite& site) { return contains(site.name, "c10d"); }

}  // namespace ptxstep
