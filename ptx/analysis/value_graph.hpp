#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "ptx/syntax/module.hpp"

namespace ptxstep::ptx {

using ValueId = std::uint32_t;

/// A flow-insensitive graph of how a kernel and its callees use their values. A value is a
/// register, a parameter slot or a stack slot, and stands for all that it ever holds.
struct ValueGraph {
  struct Flow {
    ValueId from = 0;
    ValueId to = 0;
  };

  /// Evidence that an instruction defines or uses a value as `type`.
  struct Use {
    ValueId value = 0;
    ElementType type = ElementType::I32;
    bool is_weak = false;  ///< The instruction would do the same for any integer of that width.
  };

  /// A load, store or atomic that may reach global or constant memory.
  struct Access {
    ValueId address = 0;
    Type type = Type::B32;
    std::vector<ValueId> values;
    bool is_arithmetic = false;  ///< An atomic whose type shows the data's type.
    bool reads = false;
  };

  /// Some bytes of the kernel's parameters.
  struct Field {
    ValueId value = 0;
    Type type = Type::B32;
    bool is_marked_pointer = false;
  };

  /// A value that is packed into another, or unpacked from it.
  struct Part {
    ValueId part = 0;
    ValueId whole = 0;
    std::size_t index = 0;
  };

  struct Sum {
    ValueId result = 0;
    ValueId a = 0;
    ValueId b = 0;
  };

  ValueId value_count = 0;
  /// Global memory may also be read outside `accesses`, such as by a copy or an unanalysed call.
  bool has_other_reads = false;
  std::vector<Flow> copies;
  std::vector<Flow> aliases;  ///< Values that are probably of one type.
  std::vector<Part> parts;
  std::vector<Flow> offsets;  ///< If `from` is a pointer, `to` points into the same buffer.
  std::vector<Sum> sums;      ///< 64-bit additions. Either term may be a pointer.
  std::vector<Sum> differences;
  std::vector<ValueId> known_pointers;  ///< Converted to or from a global address.
  std::vector<ValueId> known_numbers;   ///< Multiplied or shifted.
  std::vector<Use> uses;
  std::vector<Access> accesses;
  std::map<std::uint32_t, Field> fields;                  ///< Keyed by offset.
  std::map<const Variable*, ValueId> variable_addresses;  ///< For module-level variables.
};

ValueGraph build_value_graph(const Module& module, const Function& kernel, int architecture);

}  // namespace ptxstep::ptx
