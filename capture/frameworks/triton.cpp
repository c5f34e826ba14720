#include "capture/frameworks/triton.hpp"

#include "base/text.hpp"

namespace ptxstep {
namespace {

PyReference locals_at(std::size_t frame_depth) {
  PyReference frame = PyReference::current_frame();
  for (std::size_t depth = 0; depth < frame_depth; ++depth) {
    frame = frame.attribute("f_back");
  }
  return frame.attribute("f_locals");
}

/// The arguments that an Inductor kernel changes only in part. Its autotuner calls the launcher.
PyReference mutated_arguments(const TritonFrame& launcher) {
  PyReference names;
  locals_at(launcher.depth + 1).for_each_item([&](std::string_view name, const PyReference& value) {
    if (name == "self") {
      names = value.field("mutated_arg_names");
    }
  });
  return names;
}

TensorRole role_in_inductor(std::string_view name, const PyReference& mutated) {
  if (name.starts_with("in_out_ptr") || mutated.list_has_text(name)) {
    return TensorRole::InPlace;
  }
  if (name.starts_with("out_ptr")) {
    return TensorRole::Output;
  }
  return name.starts_with("in_ptr") ? TensorRole::Input : TensorRole::Unstated;
}

}  // namespace

void add_triton_arguments(const CallSite& site, const TorchReader& reader, PoolTime time,
                          OperatorRecord& record) {
  if (!Gil::can_be_taken()) {
    return;
  }
  const TritonFrame& frame = site.triton_frame().value();
  const bool is_inductor = frame.launcher == TritonLauncher::Inductor;
  const Gil gil;
  const PyReference mutated = is_inductor ? mutated_arguments(frame) : PyReference();
  const auto add_one = [&](std::string_view name, int index, const PyReference& value) {
    // A descriptor, or a tensor that `triton.reinterpret` has wrapped, holds its tensor as `base`.
    std::optional<TensorView> tensor = reader.tensor_in(value);
    if (!tensor && is_among(value.type_name(), {"TensorDescriptor", "TensorWrapper"})) {
      tensor = reader.tensor_in(value.field("base"));
    }
    if (tensor) {
      const TensorRole role = is_inductor ? role_in_inductor(name, mutated) : TensorRole::Unstated;
      record.add_argument({intern(name), index, role}, *tensor, time);
    }
  };
  const auto add = [&](std::string_view name, const PyReference& value) {
    add_one(name, -1, value);
    for (int i = 0; const PyReference item = value.tuple_item(static_cast<std::size_t>(i)); ++i) {
      add_one(name, i, item);
    }
  };

  const PyReference locals = locals_at(frame.depth);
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
