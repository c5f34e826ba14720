#include "capture/frameworks/xla/operations.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "capture/frameworks/xla/hlo_text.hpp"

namespace ptxstep {
namespace {

/// NVTX calls its handlers from C, so this has a fixed size and allocates nothing.
struct XlaRanges {
  std::array<XlaRange, 32> open;
  std::size_t depth = 0;
};

XlaRanges& xla_ranges() {
  thread_local XlaRanges ranges;
  return ranges;
}

std::string_view or_empty(const char* text) { return text == nullptr ? "" : text; }

std::string letters_of(std::string_view name) {
  std::string letters;
  std::ranges::copy_if(name, std::back_inserter(letters),
                       [](unsigned char each) { return std::isalnum(each) != 0; });
  return letters;
}

/// JAX compiles each of its own functions once for all the lines that call it, and keeps the stack
/// of the first. So a stack counts only if the function that was compiled is the user's.
bool has_compiled_function(std::span<const HostLine> frames, std::string_view module) {
  const std::string compiled = letters_of(module.substr(module.find('_') + 1));
  return std::ranges::any_of(frames, [&](const HostLine& frame) {
    const std::string_view function = frame.function;
    return letters_of(function.substr(function.rfind('.') + 1)) == compiled &&
           users_line_in({&frame, 1}, {});
  });
}

}  // namespace

void push_xla_range(const XlaRange& range) noexcept {
  XlaRanges& ranges = xla_ranges();
  if (ranges.depth < ranges.open.size()) {
    ranges.open[ranges.depth] = range;
  }
  ++ranges.depth;
}

void pop_xla_range() noexcept { xla_ranges().depth -= xla_ranges().depth != 0 ? 1 : 0; }

const HloOperation* HloOperation::current() {
  const XlaRanges& ranges = xla_ranges();
  if (ranges.depth == 0 || ranges.depth > ranges.open.size()) {
    return nullptr;
  }
  XlaRange module;
  XlaRange thunk;
  for (const XlaRange& range : std::span(ranges.open).first(ranges.depth)) {
    if (or_empty(range.title).starts_with("XlaModule:")) {
      module = range;
      thunk = {};
    } else if (or_empty(range.title).starts_with("Thunk:")) {
      thunk = range;
    }
  }
  if (thunk.title == nullptr) {
    return nullptr;
  }
  static auto* const mutex = new std::mutex;
  static auto* const known = new std::map<std::array<const void*, 3>, HloOperation>;
  const std::lock_guard lock(*mutex);
  return &known->try_emplace({module.title, thunk.title, thunk.instruction}, module, thunk)
              .first->second;
}

HloOperation::HloOperation(const XlaRange& module, const XlaRange& thunk)
    : name_(intern(field_of_title(thunk.title, "hlo_op"))),
      tensors_(tensors_of_fusion(or_empty(thunk.instruction), or_empty(thunk.called))) {
  const std::string_view module_name = field_of_title(or_empty(module.title), "hlo_module");
  std::string scope(field_of_title(or_empty(module.title), "prefix"));
  if (const std::string_view rest = field_of_title(thunk.title, "name"); !rest.empty()) {
    scope.append(scope.empty() ? "" : "/").append(rest);
  }
  scope_ = intern(scope.empty() ? module_name : scope);
  const std::vector<HostLine> frames =
      traced_stack(or_empty(module.locations), or_empty(thunk.locations));
  if (has_compiled_function(frames, module_name)) {
    site_.emplace(frames, std::span<const std::string>());
  }
  for (const Tensor& tensor : tensors_) {
    words_.push_back(intern(tensor.argument));
  }
}

void HloOperation::add_arguments(const KernelArguments& arguments, const PoolMap& pools,
                                 OperatorRecord& record) const {
  if (arguments.layout.size() != tensors_.size()) {
    return;
  }
  std::vector<Tensor> tensors = tensors_;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const ByteSpan value = arguments.value_of(i);
    if (value.size() != sizeof(DeviceAddress)) {
      return;
    }
    tensors[i].address = {load<std::uint64_t>(value)};
    const std::optional<PoolRange> block = pools.block_at(tensors[i].address);
    if (block && tensors[i].extent().end > block->end().value) {
      return;
    }
  }
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& tensor = tensors[i];
    // XLA may write a result over an operand that nothing else needs.
    const auto is_twin = [&](const Tensor& other) {
      return other.role != tensor.role && other.address == tensor.address &&
             other.type == tensor.type && other.extent() == tensor.extent();
    };
    const bool has_twin = std::ranges::any_of(tensors, is_twin);
    if (tensor.element_count() != 0 && (!has_twin || tensor.role == TensorRole::Output)) {
      record.add_argument({words_[i], -1, has_twin ? TensorRole::InPlace : tensor.role}, tensor,
                          pools);
    }
  }
}

}  // namespace ptxstep
