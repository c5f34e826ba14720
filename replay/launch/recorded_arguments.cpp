#include "replay/launch/recorded_arguments.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "harness/launch/signature.hpp"

namespace ptxstep {
namespace {

/// Turns a recorded launch back into a spec that could have made it. A capture declares no types,
/// so they are inferred from the recorded kernel.
class RecordedArguments {
 public:
  explicit RecordedArguments(const Launch& launch)
      : launch_(launch),
        facts_(ModuleFacts::of(launch.code)),
        kernel_(facts_->find_kernel(launch.kernel)),
        addresses_(launch.buffers),
        types_(parameter_cpp_types(launch.kernel, launch.parameters.size())),
        uses_(parameter_uses(launch)) {
    if (kernel_ != nullptr && kernel_->parameters.size() != launch.parameters.size()) {
      kernel_ = nullptr;
    }
    for (std::size_t i = 0; i < launch.parameters.size(); ++i) {
      spec_.arguments.push_back(argument(i));
    }
  }

  std::vector<std::string> check(ModuleFacts& facts, const ptx::KernelInfo& kernel,
                                 const std::string& place) {
    spec_.place = place;
    for (ArgumentSpec& each : spec_.arguments) {
      each.place = place;
    }
    return check_arguments(spec_, kernel, facts, pointees_);
  }

  /// Returns the warnings that the same check gives for the recorded kernel.
  std::vector<std::string> old_warnings() {
    return kernel_ == nullptr ? std::vector<std::string>{} : check(*facts_, *kernel_, "");
  }

 private:
  std::optional<BufferOffset> target_of(const Parameter& parameter) const {
    return parameter.size == sizeof(DeviceAddress)
               ? addresses_.resolve({load<std::uint64_t>(launch_.bytes_of(parameter))})
               : std::nullopt;
  }

  std::vector<Field> inferred_scalar(std::size_t index) const {
    const Parameter& parameter = launch_.parameters[index];
    const auto in_ptx = kernel_ != nullptr ? kernel_->parameters[index].type : std::nullopt;
    const auto type = types_[index].element ? types_[index].element : in_ptx;
    if (types_[index].is_pointer || (!types_[index].element && target_of(parameter))) {
      return {{.is_pointer = true}};
    }
    return type ? std::vector<Field>{{.type = *type}} : std::vector<Field>{};
  }

  std::vector<Field> inferred_members(const Parameter& parameter) const {
    std::vector<Field> fields;
    for (const ptx::ParameterUse& use : uses_) {
      if (use.offset >= parameter.offset && use.offset - parameter.offset < parameter.size &&
          (use.is_pointer || use.type)) {
        fields.push_back({.offset = use.offset - parameter.offset,
                          .type = use.is_pointer ? ElementType::U64 : *use.type,
                          .is_pointer = use.is_pointer});
      }
    }
    return fields;
  }

  /// The PTX identifies a pointer's element type reliably only if it is a floating-point type.
  std::optional<ElementType> inferred_pointee(std::size_t index) const {
    const auto use =
        std::ranges::find(uses_, launch_.parameters[index].offset, &ptx::ParameterUse::offset);
    const bool is_shown =
        use != uses_.end() && use->pointee && !use->pointee_is_guess && !is_integer(*use->pointee);
    return types_[index].element || !is_shown ? types_[index].element : use->pointee;
  }

  ArgumentSpec argument(std::size_t index) {
    const Parameter& parameter = launch_.parameters[index];
    const bool is_aggregate =
        kernel_ != nullptr && kernel_->parameters[index].is_aggregate && !types_[index].element;
    ArgumentSpec made{.bytes = to_bytes(launch_.bytes_of(parameter)), .fields = parameter.fields};
    if (made.fields.empty()) {
      made.fields = is_aggregate ? inferred_members(parameter) : inferred_scalar(index);
    }
    made.is_struct = is_aggregate || made.fields.size() != 1 ||
                     size_of(made.fields.front().type) != parameter.size;
    const auto target = made.is_struct ? std::nullopt : target_of(parameter);
    if (target && made.fields.front().is_pointer) {
      const Buffer& buffer = launch_.buffers[target->buffer];
      made.pointers.push_back({.buffer = pointees_.size()});
      pointees_.push_back(
          {.name = buffer.name, .type = buffer.type ? buffer.type : inferred_pointee(index)});
    }
    return made;
  }

  const Launch& launch_;
  std::shared_ptr<ModuleFacts> facts_;
  const ptx::KernelInfo* kernel_;
  AddressMap addresses_;
  std::vector<CppType> types_;
  std::vector<ptx::ParameterUse> uses_;
  LaunchSpec spec_;
  std::vector<Buffer> pointees_;
};

}  // namespace

std::vector<std::string> check_recorded_arguments(const Launch& recorded,
                                                  const std::shared_ptr<const Code>& code,
                                                  const std::string& kernel) {
  RecordedArguments arguments(recorded);
  const auto facts = ModuleFacts::of(code);
  std::vector<std::string> warnings = arguments.check(*facts, facts->kernel(kernel), code->name);
  const auto types_named = [](std::string_view warning) {
    return warning.substr(warning.rfind(" points to "));
  };
  const std::vector<std::string> old = warnings.empty() ? warnings : arguments.old_warnings();
  std::erase_if(warnings, [&](const std::string& warning) {
    return std::ranges::count(old, types_named(warning), types_named) != 0;
  });
  return warnings;
}

}  // namespace ptxstep
