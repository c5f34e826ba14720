#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "capture/protocol/messages.hpp"
#include "capture/supervisor/compilations.hpp"
#include "harness/gpu/channel.hpp"
#include "ptx/container/module_info.hpp"

namespace ptxstep {

/// The code that one process has told the supervisor of.
class CodeStore {
 public:
  explicit CodeStore(const fs::path& control_folder) : compilations_(control_folder) {}

  /// Each of these takes the message of its name.
  void add_image(const Message& message);
  Json add_module(const Json& message);
  void add_variables(const Json& message);
  void add_function(const Json& message);

  /// The launch without its memory. Throws UnsupportedError if its code is not to be had.
  Launch launch_of(const LaunchDescription& description);
  /// Those of its module.
  const std::vector<Allocation>& variables_of(const LaunchDescription& description) const;
  /// The values of those, if the guest knows them to be as they were loaded.
  std::map<DeviceAddress, ByteSpan> initial_variables_of(
      const LaunchDescription& description) const;

 private:
  struct Image {
    std::string name;
    Blob bytes;
    Blob compiled;
    std::vector<Blob> inputs;
    /// By architecture and kernel.
    std::map<std::pair<int, std::string>, std::shared_ptr<const Code>> codes;
  };

  struct Module {
    Image* image = nullptr;
    int architecture = 0;
    std::vector<Allocation> variables;
    std::map<std::string, Bytes> constants;  ///< Complete only if it has no other variables.
    bool uses_heap = false;
    std::string problem;  ///< Why its image could not be read.
  };

  struct Function {
    const Module* module = nullptr;
    std::vector<Parameter> parameters;
  };

  std::shared_ptr<const Code> code_of(Image& image, const std::string& kernel, int architecture);
  void use_compiled_cubin(const Image& image, const std::string& kernel, Code& code) const;
  bool may_use_textures(const LaunchDescription& description, const Launch& launch);

  Compilations compilations_;
  std::map<std::uint64_t, Image> images_;
  std::map<std::uint64_t, Module> modules_;
  std::map<std::uint64_t, Function> functions_;
  std::vector<Blob> loaded_cubins_;
  std::shared_ptr<const Code> transfer_code_;
  std::map<std::shared_ptr<const Code>, bool> has_texture_instructions_;
};

}  // namespace ptxstep
