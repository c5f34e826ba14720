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

/// Writes a value as docs/snapshot-format.md describes. Empty if it has no such literal.
/// `home` is the kernel's module.
std::string jit_literal(const PyReference& value, std::string_view home, int depth = 0) {
  constexpr int max_depth = 8;
  if (std::string plain = value.literal(); !plain.empty() || !value || depth == max_depth) {
    return plain;
  }
  const auto inner = [&](const PyReference& part) {
    const std::string text = jit_literal(part, home, depth + 1);
    return text.empty() ? "{}" : text;
  };
  if (value.is_sequence()) {
    std::string text = "(";
    for (std::size_t i = 0; const PyReference item = value.item(i); ++i) {
      text += inner(item) + ",";
    }
    return text + ")";
  }
  const std::string_view type = value.type_name();
  if (type == "constexpr") {
    return inner(value.field("value"));
  }
  if (type == "dtype") {
    return fmt::format("{{'dtype':{}}}", inner(value.field("name")));
  }
  if (type == "JITFunction" || (type == "function" && value.field("__triton_builtin__"))) {
    const PyReference module = value.attribute("__module__");
    return fmt::format("{{'function':{}{}}}", inner(value.attribute("__name__")),
                       module.text() == home ? "" : ",'module':" + inner(module));
  }
  if (type == "TensorDescriptor") {
    return fmt::format("{{'shape':{},'strides':{},'block_shape':{},'padding':{}}}",
                       inner(value.field("shape")), inner(value.field("strides")),
                       inner(value.field("block_shape")), inner(value.field("padding")));
  }
  return {};
}

/// What `replay --with FILE.py` needs, from the local variables of JITFunction.run.
std::vector<JitArgument> jit_arguments_in(const PyReference& bound, const PyReference& keywords,
                                          const PyReference& kernel) {
  std::vector<JitArgument> arguments;
  const PyReference signature = kernel.field("src").field("signature");
  const PyReference home = kernel.field("src").field("fn").field("__module__");
  bound.for_each_item([&](std::string_view name, const PyReference& value) {
    JitArgument& argument = arguments.emplace_back(JitArgument{std::string(name)});
    argument.type = jit_literal(signature.dictionary_item(argument.name.c_str()), home.text());
    argument.value = jit_literal(value, home.text());
  });
  keywords.for_each_item([&](std::string_view name, const PyReference& value) {
    if (std::ranges::count(arguments, name, &JitArgument::name) == 0) {
      arguments.push_back({.name = std::string(name), .value = jit_literal(value, home.text())});
    }
  });
  return arguments;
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
  PyReference bound;
  PyReference keywords;
  PyReference kernel;
  locals.for_each_item([&](std::string_view name, const PyReference& value) {
    if (name == "bound_args") {
      bound = PyReference::share(value.get());
    } else if (name == "kwargs") {
      keywords = PyReference::share(value.get());
    } else if (name == "kernel") {
      kernel = PyReference::share(value.get());
    }
  });
  bound.for_each_item(add);
  record.jit_arguments() = jit_arguments_in(bound, keywords, kernel);
}

}  // namespace ptxstep
