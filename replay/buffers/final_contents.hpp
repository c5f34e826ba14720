#pragma once

#include <map>
#include <set>
#include <string>

#include "base/files.hpp"
#include "replay/buffers/buffer_types.hpp"
#include "snapshot/model/outcome.hpp"

namespace ptxstep {

/// Returns the buffer's view if it has only one and holds whole elements, or else a view of bytes.
TypedView as_one_type(const std::vector<TypedView>& views, std::uint64_t size);

/// Each buffer's contents after the last launch that had the buffer and did not fault.
class FinalContents {
 public:
  struct Entry {
    Blob contents;
    TypedView typed;
    bool changed = false;
  };

  void update(const Launch& launch, const Outcome& outcome, const ViewChoices& choices = {});
  const std::map<std::string, Entry>& buffers() const { return buffers_; }

  /// Writes each buffer as NAME.npy: all of them, or none.
  void save(const fs::path& folder, bool overwrite) const;

 private:
  std::map<std::string, Entry> buffers_;
};

/// Throws InputError if buffers of these names could not be saved. Call it before doing any work.
void check_save_folder(const fs::path& folder, const std::set<std::string>& names, bool overwrite);

}  // namespace ptxstep
