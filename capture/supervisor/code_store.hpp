#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "capture/protocol/messages.hpp"
#include "capture/supervisor/compilations.hpp"
#include "capture/supervisor/source_texts.hpp"
#include "harness/gpu/channel.hpp"
#include "ptx/container/module_info.hpp"

namespace ptxstep {

/// The code that one process has sent to the supervisor.
class CodeStore {
 public:
  explicit CodeStore(const fs::path& control_folder) : compilations_(control_folder) {}

  /// These handle the `image`, `module`, `variables` and `function` messages.
  void add_image(const Message& message);
  Json add_module(const Json& message);
  void add_variables(const Json& message);
  void add_function(const Json& message);

  /// Returns the launch without its memory. Throws UnsupportedError if its code is unavailable.
  Launch launch_of(const LaunchDescription& description);
  /// Returns the variables of the launch's module.
  const std::vector<Allocation>& variables_of(const LaunchDescription& description) const;
  /// Returns those variables' initial values, if the guest knows that they have not changed.
  std::map<DeviceAddress, ByteSpan> initial_variables_of(
      const LaunchDescription& description) const;

  /// Gives the operator's lines their text.
  std::shared_ptr<const Operator> complete(Operator step);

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
    std::map<std::string, Bytes> constants;  ///< Complete only if all variables are constants.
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
  SourceTexts sources_;
  std::map<std::uint64_t, Image> images_;
  std::map<std::uint64_t, Module> modules_;
  std::map<std::uint64_t, Function> functions_;
  std::vector<Blob> loaded_cubins_;
  std::shared_ptr<const Code> transfer_code_;
  std::map<std::shared_ptr<const Code>, bool> has_texture_instructions_;
};

}  // namespace ptxstep
