#pragma once

#include <map>
#include <string>

#include "base/files.hpp"
#include "harness/model/outcome.hpp"
#include "replay/buffers/buffer_types.hpp"

namespace ptxstep {

/// A buffer's only view, or else its bytes.
TypedView as_one_type(const std::vector<TypedView>& views, std::uint64_t size);

/// What each buffer held after the last launch that had it and ran to its end.
class FinalContents {
 public:
  struct Entry {
    Blob contents;
    TypedView typed;
    bool changed = false;
  };

  void update(const Launch& launch, const Outcome& outcome, const ViewChoices& choices = {});
  const std::map<std::string, Entry>& buffers() const { return buffers_; }

  /// Writes each buffer as NAME.npy.
  void save(const fs::path& folder) const;

 private:
  std::map<std::string, Entry> buffers_;
};

/// Creates the folder, so that a bad path is refused before any work is done.
void prepare_save_folder(const fs::path& folder);

}  // namespace ptxstep
