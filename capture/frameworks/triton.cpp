#include "capture/frameworks/triton.hpp"

#include "base/text.hpp"

namespace ptxstep {
namespace {

TensorRole role_in_inductor(std::string_view name) {
  if (name.starts_with("in_out_ptr")) {
    return TensorRole::InPlace;
  }
  if (name.starts_with("out_ptr")) {
    return TensorRole::Output;
  }
  return name.starts_with("in_ptr") ? TensorRole::Input : TensorRole::Unstated;
}

PyReference locals_of(const TritonFrame& wanted) {
  PyReference frame = PyReference::current_frame();
  for (std::size_t depth = 0; depth < wanted.depth; ++depth) {
    frame = frame.attribute("f_back");
  }
  return frame.attribute("f_locals");
}

}  // namespace

void add_triton_arguments(const CallSite& site, const TorchReader& reader, PoolTime time,
                          OperatorRecord& record) {
  if (!Gil::can_be_taken()) {
    return;
  }
  const TritonFrame& frame = site.triton_frame().value();
  const auto add_one = [&](std::string_view name, int index, const PyReference& value) {
    // A descriptor, or a tensor that `triton.reinterpret` has wrapped, holds its tensor as `base`.
    std::optional<TensorView> tensor = reader.tensor_in(value);
    if (!tensor && is_among(value.type_name(), {"TensorDescriptor", "TensorWrapper"})) {
      tensor = reader.tensor_in(value.field("base"));
    }
    if (tensor) {
      const TensorRole role = frame.launcher == TritonLauncher::Inductor ? role_in_inductor(name)
                                                                         : TensorRole::Unstated;
      record.add_argument({intern(name), index, role}, *tensor, time);
    }
  };
  const auto add = [&](std::string_view name, const PyReference& value) {
    add_one(name, -1, value);
    for (int i = 0; const PyReference item = value.tuple_item(static_cast<std::size_t>(i)); ++i) {
      add_one(name, i, item);
    }
  };

  const Gil gil;
  const PyReference locals = locals_of(frame);
  if (frame.launcher != TritonLauncher::Jit) {
    locals.for_each_item(add);
    return;
  }
  locals.for_each_item([&](std::string_view name, const PyReference& value) {
    if (name == "bound_args") {
      value.for_each_item(add);
    }
  });
}

}  // namespace ptxstep
