#include "replay/buffers/parameter_fields.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "harness/data/element.hpp"
#include "harness/launch/signature.hpp"
#include "snapshot/model/launch_tensors.hpp"

namespace ptxstep {
namespace {

class FieldSplitter {
 public:
  explicit FieldSplitter(const Launch& launch)
      : launch_(launch),
        addresses_(launch.buffers),
        uses_(parameter_uses(launch)),
        declared_(parameter_cpp_types(launch.kernel, launch.parameters.size())) {}

  std::vector<ParameterField> split() {
    for (index_ = 0; index_ < launch_.parameters.size(); ++index_) {
      const CppType& declared = declared_[index_];
      if (!parameter().fields.empty()) {
        for (const Field& field : parameter().fields) {
          add(field.offset, static_cast<std::uint32_t>(size_of(field.type)), field.type,
              field.is_pointer, field.name);
        }
      } else if (declared.is_pointer && parameter().size == sizeof(DeviceAddress)) {
        add(0, parameter().size, std::nullopt, true);
      } else if (declared.element && size_of(*declared.element) == parameter().size) {
        add(0, parameter().size, declared.element, false);
      } else {
        split_by_use();
      }
    }
    return std::move(fields_);
  }

 private:
  const Parameter& parameter() const { return launch_.parameters[index_]; }

  std::optional<BufferOffset> target_at(std::uint32_t offset) const {
    const std::uint32_t position = parameter().offset + offset;
    if (position % sizeof(DeviceAddress) != 0 ||
        !fits_within(offset, sizeof(DeviceAddress), parameter().size)) {
      return std::nullopt;
    }
    return addresses_.resolve({load<std::uint64_t>(launch_.parameter_bytes, position)});
  }

  void split_by_use() {
    for (std::uint32_t offset = 0; offset < parameter().size; offset += fields_.back().size) {
      const std::uint32_t position = parameter().offset + offset;
      const auto use = std::ranges::lower_bound(uses_, position, {}, &ptx::ParameterUse::offset);
      const bool is_loaded =
          use != uses_.end() && use->offset == position && use->size != 0 && use->size <= 8;
      if (target_at(offset)) {
        add(offset, sizeof(DeviceAddress), std::nullopt, true).is_known =
            is_loaded || uses_.empty();
      } else if (is_loaded) {
        add(offset, use->size, use->type, use->is_pointer && use->size == sizeof(DeviceAddress));
      } else {
        const std::uint32_t room =
            std::min(parameter().size - offset,
                     use == uses_.end() || use->offset == position ? 8 : use->offset - position);
        const std::uint32_t widest = parameter().size == 8 ? 8 : 4;
        add(offset,
            std::bit_floor(std::min({room, widest, position == 0 ? 8 : position & -position})),
            std::nullopt, false)
            .is_known = false;
      }
    }
  }

  ParameterField& add(std::uint32_t offset, std::uint32_t size, std::optional<ElementType> type,
                      bool is_pointer, const std::string& member = {}) {
    ParameterField field{.parameter = index_,
                         .position = parameter().offset + offset,
                         .size = size,
                         .is_known = true};
    field.name = parameter().name.empty() ? fmt::format("arg{}", index_) : parameter().name;
    if (!member.empty()) {
      field.name += (member.starts_with('[') ? "" : ".") + member;
    } else if (size != parameter().size) {
      field.name += fmt::format("+{}", offset);
    }
    const ByteSpan bytes = ByteSpan(launch_.parameter_bytes).subspan(field.position, size);
    std::uint64_t bits = 0;
    std::memcpy(&bits, bytes.data(), std::min(sizeof bits, bytes.size()));
    if (is_pointer) {
      field.type = "pointer";
      field.value = bits == 0 ? "null" : to_string(DeviceAddress{bits});
      field.target = target_at(offset);
    } else if (type && size_of(*type) == size) {
      field.type = to_string(*type);
      field.value = format_element(*type, bytes);
    } else {
      field.type = fmt::format("b{}", 8 * size);
      field.value = bits < mib ? std::to_string(bits) : fmt::format("{:#x}", bits);
    }
    return fields_.emplace_back(std::move(field));
  }

  const Launch& launch_;
  AddressMap addresses_;
  std::vector<ptx::ParameterUse> uses_;
  std::vector<CppType> declared_;
  std::size_t index_ = 0;
  std::vector<ParameterField> fields_;
};

}  // namespace

std::vector<ParameterField> parameter_fields(const Launch& launch) {
  return FieldSplitter(launch).split();
}

std::string describe_target(const Launch& launch, const BufferOffset& target) {
  const Buffer& buffer = launch.buffers[target.buffer];
  for (const Tensor* tensor : tensors_in(launch, buffer)) {
    if (tensor->address == buffer.address + target.offset) {
      return tensor->name;
    }
  }
  if (target.offset == 0) {
    return buffer.name;
  }
  const bool in_elements = buffer.type && target.offset % size_of(*buffer.type) == 0;
  return fmt::format(
      "{} + {}{}", buffer.name, counted(target.offset, "byte"),
      in_elements ? fmt::format(" (element {})", target.offset / size_of(*buffer.type)) : "");
}

}  // namespace ptxstep
