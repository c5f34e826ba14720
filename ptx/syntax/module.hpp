#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/bytes.hpp"
#include "base/geometry.hpp"
#include "ptx/ir/operation.hpp"

// Every string_view here points into the text that a Module owns.

namespace ptxstep::ptx {

/// A part of an initialiser that holds an address, or one byte of an address.
struct AddressInitializer {
  std::uint64_t offset = 0;
  std::uint32_t size = 0;
  std::uint32_t first_byte = 0;  ///< The address's first byte used. Packed structs split it up.
  std::string_view symbol;
  std::int64_t addend = 0;
  bool is_generic = false;
};

/// A declaration in any state space: a register, a parameter or a piece of memory.
struct Variable {
  std::string_view name;
  Space space = Space::Register;
  Type type = Type::B32;
  std::uint32_t vector_width = 1;
  std::uint32_t alignment = 1;
  std::uint64_t size = 0;                   ///< Zero for an array of unstated length.
  std::optional<std::uint64_t> name_count;  ///< `%r<4>` declares %r0 to %r3.
  bool is_array = false;
  bool is_extern = false;
  bool is_pointer = false;           ///< A parameter marked `.ptr`.
  bool points_to_constants = false;  ///< A parameter marked `.ptr .const`.
  Bytes initial;                     ///< May be shorter than `size`; the rest is zero.
  std::vector<AddressInitializer> addresses;
  std::uint32_t line = 0;
};

struct Operand {
  enum class Kind : std::uint8_t {
    Name,     ///< `name`, `name.component` or `name+value`
    Integer,  ///< `value`
    Float32,  ///< `value` holds the bits
    Float64,
    Address,  ///< `[name+value]`, `[value]`, or `[name, items...]`
    Element,  ///< `name[items[0]]`
    Vector,   ///< `{items...}`
    List,     ///< `(items...)`, in a call
    Pair,     ///< `items[0]|items[1]`
    Sink,     ///< `_`
  };

  Kind kind = Kind::Integer;
  bool negated = false;  ///< Written after `!` or `-`.
  std::string_view name;
  std::string_view component;
  std::uint64_t value = 0;
  std::vector<Operand> items;
};

/// A `.loc` directive.
struct Location {
  std::uint64_t file = 0;
  std::uint32_t line = 0;
  std::optional<std::uint32_t> inlined_at;  ///< An earlier location of the same body.
};

struct Instruction : Operation {
  // The original spelling, for messages and for tools that edit the text.
  std::string_view mnemonic;
  std::vector<std::string_view> spellings;  ///< One for each modifier, without its dot.
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  std::string_view text;
  std::uint32_t line = 0;
  std::uint32_t scope = 0;
  std::optional<std::uint32_t> location;

  /// Sets the spelling, and the operation that it decodes to.
  void set_form(std::string_view its_mnemonic, std::vector<std::string_view> its_spellings);
  /// Such as "ld.global.f32".
  std::string form() const;
  /// The text on one line, with single spaces.
  std::string display_text() const;
};

struct Label {
  std::uint32_t position = 0;             ///< The index of the next instruction.
  std::vector<std::string_view> targets;  ///< The list of a `.branchtargets` or `.calltargets`.
};

/// The names declared between a pair of braces.
struct Scope {
  std::optional<std::uint32_t> parent;
  std::map<std::string_view, Variable> variables;
  std::map<std::string_view, Variable> numbered_variables;  ///< `%r<4>`, by its prefix.
  std::map<std::string_view, Label> labels;
};

/// A declared name. `number` tells apart the names that one `%r<4>` declares.
struct Symbol {
  const Variable* variable = nullptr;
  std::uint64_t number = 0;

  friend auto operator<=>(const Symbol&, const Symbol&) = default;
};

struct Body {
  std::vector<Scope> scopes;  ///< The first holds the parameters and results.
  std::vector<Instruction> instructions;
  std::vector<Location> locations;

  /// These search `scope` and the scopes that enclose it, but not the module.
  std::optional<Symbol> find_symbol(std::uint32_t scope, std::string_view name) const;
  const Label* find_label(std::uint32_t scope, std::string_view name) const;

  /// Calls `add` to append the replacement for each `original` instruction, and updates the labels.
  void append_rewritten(std::vector<Instruction> original,
                        const std::function<void(Instruction)>& add);
};

struct Function {
  std::string_view name;
  bool is_kernel = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  std::optional<Dim3> required_block;
  std::optional<Dim3> required_cluster;
  std::optional<std::uint64_t> max_threads;
  std::optional<std::uint64_t> max_registers;
  std::uint64_t min_resident_blocks = 1;
  bool blocks_are_clusters = false;
  /// The body with its braces, or empty for a declaration. Parsed bodies take many times the memory
  /// of their text, so they are checked with the module and then dropped: see parse_body.
  std::string_view body_text;
  std::uint32_t body_line = 0;

  bool is_defined() const { return !body_text.empty(); }
};

struct Header {
  int version_major = 0;
  int version_minor = 0;
  std::string target;     ///< Such as "sm_90a".
  bool is_debug = false;  ///< Compiled with -G.

  /// 90 for "sm_90a".
  int architecture() const;
};

struct Module : Header {
  std::string file_name;
  std::shared_ptr<const std::string> text;
  std::uint64_t address_bits = 32;
  std::vector<Function> functions;
  std::vector<Variable> variables;
  std::map<std::uint64_t, std::string> source_files;
  /// The text of each `.section`, with its braces, by its name.
  std::multimap<std::string_view, std::string_view> sections;
  std::unordered_map<std::string_view, std::size_t> function_indices;  ///< Includes aliases.
  std::unordered_map<std::string_view, std::size_t> variable_indices;

  const Function* find_function(std::string_view name) const;
  const Variable* find_variable(std::string_view name) const;
  /// Throws InputError if the module defines no such kernel.
  const Function& kernel(std::string_view name) const;
};

/// Returns each parameter's offset in the kernel's parameter bytes. Offsets of parameters aligned
/// to more than 16 bytes depend on `architecture`, for which zero means the module's target.
std::vector<std::uint32_t> parameter_offsets(const Module& module, const Function& kernel,
                                             int architecture);

}  // namespace ptxstep::ptx
