#include "harness/launch/signature.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "harness/data/element.hpp"
#include "snapshot/model/cluster_grid.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

CppType parse_cpp_type(std::string_view text) {
  const auto stars = std::ranges::count(text, '*');
  std::vector<std::string> words;
  for (const std::string_view word : split(text.substr(0, text.find('*')), ' ')) {
    if (word != "const" && word != "volatile") {
      words.emplace_back(word);
    }
  }
  const bool is_pointer = text.ends_with('*') || text.ends_with("* restrict");
  if (stars > 1 || (stars == 1 && !is_pointer)) {
    return {.is_pointer = is_pointer};
  }
  return {.is_pointer = is_pointer, .element = parse_element_type(join(words, " "))};
}

/// An unmangled name has no types, but PTX shows for sure when floats are behind a pointer.
CppType float_pointer_at(const ptx::KernelUse& use, std::uint32_t offset) {
  const auto found = std::ranges::find(use.parameters, offset, &ptx::ParameterUse::offset);
  if (found == use.parameters.end() || !found->pointee || found->pointee_is_guess ||
      is_integer(*found->pointee)) {
    return {};
  }
  return {.is_pointer = true, .element = found->pointee};
}

bool are_interchangeable(ElementType a, ElementType b) {
  return a == b || (is_integer(a) && is_integer(b) && size_of(a) == size_of(b));
}

std::string describe_field(const Field& field) {
  return field.is_pointer ? "a buffer" : std::string(to_string(field.type));
}

bool is_null_pointer(const ArgumentSpec& argument, const Field& field) {
  return is_integer(field.type) && size_of(field.type) == 8 &&
         load<std::uint64_t>(argument.bytes, field.offset) == 0;
}

bool declares_a_size(std::string_view declaration) {
  return declaration.find_first_of("*&[<") == std::string_view::npos &&
         std::ranges::any_of(split(declaration, ' '), [](std::string_view word) {
           return is_among(word, {"size_t", "std::size_t", "cuda::std::size_t"});
         });
}

/// Checks one argument against all that is known of its parameter.
class ArgumentCheck {
 public:
  ArgumentCheck(const ArgumentSpec& argument, const ptx::ParameterInfo& parameter,
                std::string label)
      : argument_(argument), parameter_(parameter), label_(std::move(label)) {}

  void check_size() const {
    if (argument_.bytes.size() != parameter_.size) {
      const std::string given = is_whole() ? describe_field(argument_.fields[0]) : "the struct";
      throw InputError("{}: {} takes {}, but {} has {}", argument_.place, label_,
                       counted(parameter_.size, "byte"), given, argument_.bytes.size());
    }
  }

  void check_kind(const CppType& declared) const {
    if (!is_whole()) {
      return;
    }
    const Field& field = argument_.fields[0];
    if (declared.is_pointer) {
      // A u64 may be any address. Any other 8-byte value, except an integer 0, is a mistake.
      if (!field.is_pointer && field.type != ElementType::U64 &&
          !is_null_pointer(argument_, field)) {
        refuse(field, "a pointer");
      }
      return;
    }
    // PTX calls every pointer a u64, and some compilers call an f16 a u16.
    const bool ptx_is_exact = parameter_.type && !is_integer(*parameter_.type);
    const auto scalar = ptx_is_exact ? parameter_.type : declared.element;
    if (scalar && !(field.is_pointer ? scalar == ElementType::U64
                                     : are_interchangeable(field.type, *scalar))) {
      refuse(field, to_string(*scalar));
    }
    if (!scalar && parameter_.type && !field.is_pointer &&
        (field.type == ElementType::F32 || field.type == ElementType::F64)) {
      refuse(field, parameter_.size == 8 ? "an integer or a pointer" : "an integer");
    }
  }

  /// Refuses a buffer for a size_t parameter, unless the kernel may use that value as an address.
  void check_size_is_no_buffer(std::string_view declaration, const ptx::KernelUse& use) const {
    const auto used =
        std::ranges::find(use.parameters, parameter_.offset, &ptx::ParameterUse::offset);
    const bool is_followed =
        used != use.parameters.end() && (used->is_pointer || use.follows_other_pointers);
    if (is_whole() && argument_.fields[0].is_pointer && !argument_.pointers.empty() &&
        declares_a_size(declaration) && !is_followed) {
      refuse(argument_.fields[0], "a number");
    }
  }

  /// A struct of the right size can still have its members in the wrong order.
  void check_members(const ptx::KernelUse& use) const {
    if (!argument_.is_struct) {
      return;
    }
    for (const ptx::ParameterUse& used : use.parameters) {
      const auto field = std::ranges::find_if(argument_.fields, [&](const Field& each) {
        return parameter_.offset + each.offset == used.offset;
      });
      if (field == argument_.fields.end()) {
        continue;
      }
      const bool can_be_address =
          field->is_pointer || (is_integer(field->type) && size_of(field->type) == 8);
      if (used.is_pointer && !can_be_address) {
        refuse_member(*field, "a pointer");
      }
      const bool used_as_float = used.type == ElementType::F32 || used.type == ElementType::F64;
      if (used_as_float && !used.is_pointer && class_of(field->type) != ElementClass::Complex &&
          field->type != *used.type && size_of(field->type) > 1) {
        refuse_member(*field, to_string(*used.type));
      }
    }
  }

  std::optional<std::string> warn_of_pointee(const CppType& declared,
                                             const std::vector<Buffer>& buffers) const {
    if (!is_whole() || argument_.pointers.empty() || !declared.is_pointer || !declared.element) {
      return std::nullopt;
    }
    const Buffer& buffer = buffers[argument_.pointers[0].buffer];
    if (!buffer.type || size_of(*declared.element) == 1 || size_of(*buffer.type) == 1 ||
        are_interchangeable(component_type(*buffer.type), component_type(*declared.element))) {
      return std::nullopt;
    }
    std::string message =
        fmt::format("{}: {} points to {}, but the buffer {} holds {}", argument_.place, label_,
                    to_string(*declared.element), buffer.name, to_string(*buffer.type));
    // A type that only the file gave is an error rather than a warning: it is often NumPy's
    // default, and the user did not ask to reinterpret the bits.
    const bool holds_its_bits = declared.element == ElementType::BF16 &&
                                are_interchangeable(*buffer.type, ElementType::U16);
    if (argument_.pointers[0].type_is_from_file && !holds_its_bits) {
      throw InputError(R"({}; convert its file, or give "type": "{}" if its bits are meant)",
                       message, to_string(*buffer.type));
    }
    return message;
  }

 private:
  bool is_whole() const { return !argument_.is_struct && argument_.fields.size() == 1; }

  [[noreturn]] void refuse(const Field& given, std::string_view wanted) const {
    throw InputError("{}: {} takes {}, not {}", argument_.place, label_, wanted,
                     describe_field(given));
  }

  [[noreturn]] void refuse_member(const Field& given, std::string_view wanted) const {
    throw InputError("{}: {} has {} at byte {}, but the member there{} is {}", argument_.place,
                     label_, wanted, given.offset,
                     given.name.empty() ? "" : fmt::format(", {},", given.name),
                     describe_field(given));
  }

  const ArgumentSpec& argument_;
  const ptx::ParameterInfo& parameter_;
  std::string label_;
};

}  // namespace

std::vector<CppType> parameter_cpp_types(const std::string& kernel, std::size_t count) {
  const std::vector<std::string> names = parse_kernel_name(kernel).parameter_types;
  std::vector<CppType> types(count);
  if (names.size() == count) {
    std::ranges::transform(names, types.begin(), parse_cpp_type);
  }
  return types;
}

void check_shape(const LaunchShape& shape, const ptx::KernelInfo& kernel, std::string_view place) {
  const LaunchShape seen = in_blocks(shape, kernel);
  const Dim3& grid = seen.grid;
  const Dim3& block = seen.block;
  if (grid.volume() == 0 || grid.x > 0x7FFFFFFFU || grid.y > 65535 || grid.z > 65535) {
    throw InputError("{}: the grid {} is outside (1,1,1) to (2147483647,65535,65535)", place,
                     to_string(grid));
  }
  if (block.x > 1024 || block.y > 1024 || block.z > 64 || block.volume() == 0 ||
      block.volume() > 1024) {
    throw InputError("{}: the block {} must have 1 to 1024 threads, and at most 64 in z", place,
                     to_string(block));
  }
  const std::string name = display_name(kernel.name);
  if (kernel.max_threads && block.volume() > *kernel.max_threads) {
    throw InputError("{}: the block {} has {} threads, but the launch bounds of {} allow {}", place,
                     to_string(block), block.volume(), name, *kernel.max_threads);
  }
  if (kernel.required_block && block != *kernel.required_block) {
    throw InputError("{}: the block is {}, but {} requires {}", place, to_string(block), name,
                     to_string(*kernel.required_block));
  }
}

std::vector<std::string> check_arguments(const LaunchSpec& launch, const ptx::KernelInfo& kernel,
                                         ModuleFacts& facts, const std::vector<Buffer>& buffers) {
  const std::size_t count = kernel.parameters.size();
  const std::string name = display_name(kernel.name);
  const auto declarations = facts.parameter_declarations(kernel.name, count);
  const auto in_brackets = [](const std::string& text) {
    return text.empty() || text.starts_with(',') ? "" : fmt::format(" ({})", text);
  };
  if (launch.arguments.size() != count) {
    throw InputError("{}: {} takes {}{}, but {} given", launch.place, name,
                     counted(count, "argument"), in_brackets(join(declarations, ", ")),
                     counted(launch.arguments.size(), "is", "are"));
  }
  const std::vector<CppType> types = parameter_cpp_types(kernel.name, count);
  const ptx::KernelUse* use = facts.use_of(kernel.name);
  std::vector<std::string> warnings;
  for (std::size_t i = 0; i < count; ++i) {
    const ArgumentCheck check(
        launch.arguments[i], kernel.parameters[i],
        fmt::format("parameter {}{} of {}", i, in_brackets(declarations[i]), name));
    check.check_size();
    check.check_kind(types[i]);
    if (use) {
      check.check_size_is_no_buffer(declarations[i], *use);
      check.check_members(*use);
    }
    if (auto warning = check.warn_of_pointee(
            types[i].is_pointer || !use ? types[i]
                                        : float_pointer_at(*use, kernel.parameters[i].offset),
            buffers)) {
      warnings.push_back(std::move(*warning));
    }
  }
  return warnings;
}

Launch with_layout_of(Launch launch, const ptx::KernelInfo& kernel) {
  const std::string name = fmt::format("{} in {}", display_name(kernel.name), launch.code->name);
  if (launch.parameters.size() != kernel.parameters.size()) {
    throw InputError("{} takes {}, but the launch has {}", name,
                     counted(kernel.parameters.size(), "parameter"), launch.parameters.size());
  }
  Bytes bytes;
  for (std::size_t i = 0; i < kernel.parameters.size(); ++i) {
    Parameter& parameter = launch.parameters[i];
    if (parameter.size != kernel.parameters[i].size) {
      throw InputError("parameter {} of {} takes {}, but the launch has {} for it", i, name,
                       counted(kernel.parameters[i].size, "byte"), parameter.size);
    }
    bytes.resize(kernel.parameters[i].offset);
    std::ranges::copy(launch.bytes_of(parameter), std::back_inserter(bytes));
    parameter.offset = kernel.parameters[i].offset;
  }
  launch.parameter_bytes = std::move(bytes);
  launch.shape = in_blocks(launch.shape, kernel);
  return launch;
}

std::vector<ptx::ParameterUse> parameter_uses(const Launch& launch) {
  if (!launch.code->has_ptx()) {
    return {};
  }
  const auto facts = ModuleFacts::of(launch.code);
  const ptx::KernelUse* use = facts->use_of(launch.kernel);
  std::vector<ptx::ParameterUse> uses;
  for (std::size_t i = 0; use && i < launch.parameters.size(); ++i) {
    const auto& declared = facts->find_kernel(launch.kernel)->parameters;
    for (ptx::ParameterUse each : use->parameters) {
      if (i < declared.size() && each.offset >= declared[i].offset &&
          fits_within(each.offset - declared[i].offset, each.size, launch.parameters[i].size)) {
        each.offset = each.offset - declared[i].offset + launch.parameters[i].offset;
        uses.push_back(each);
      }
    }
  }
  return uses;
}

}  // namespace ptxstep
