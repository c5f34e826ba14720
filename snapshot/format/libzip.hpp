#pragma once

#include <zip.h>

#include "base/shared_library.hpp"

namespace ptxstep {

/// Prefers the system's libzip, which gets security updates, to the copy installed with ptxstep.
SharedLibrary load_libzip();

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is the name that is declared.
#define PTXSTEP_ZIP_FUNCTION(name) \
  decltype(&zip_##name) name = library.require<decltype(zip_##name)>("zip_" #name)
// NOLINTEND(bugprone-macro-parentheses)

/// The functions of libzip that ptxstep calls, without their prefix.
struct Libzip {
  SharedLibrary library = load_libzip();
  PTXSTEP_ZIP_FUNCTION(close);
  PTXSTEP_ZIP_FUNCTION(dir_add);
  PTXSTEP_ZIP_FUNCTION(discard);
  PTXSTEP_ZIP_FUNCTION(error_fini);
  PTXSTEP_ZIP_FUNCTION(fclose);
  PTXSTEP_ZIP_FUNCTION(file_add);
  PTXSTEP_ZIP_FUNCTION(file_set_dostime);
  PTXSTEP_ZIP_FUNCTION(file_set_external_attributes);
  PTXSTEP_ZIP_FUNCTION(fopen_index);
  PTXSTEP_ZIP_FUNCTION(fread);
  PTXSTEP_ZIP_FUNCTION(get_name);
  PTXSTEP_ZIP_FUNCTION(get_num_entries);
  PTXSTEP_ZIP_FUNCTION(open);
  PTXSTEP_ZIP_FUNCTION(open_from_source);
  PTXSTEP_ZIP_FUNCTION(register_progress_callback_with_state);
  PTXSTEP_ZIP_FUNCTION(set_file_compression);
  PTXSTEP_ZIP_FUNCTION(source_buffer);
  PTXSTEP_ZIP_FUNCTION(source_filep);
  PTXSTEP_ZIP_FUNCTION(source_filep_create);
  PTXSTEP_ZIP_FUNCTION(source_free);
  PTXSTEP_ZIP_FUNCTION(stat_index);
  PTXSTEP_ZIP_FUNCTION(strerror);
};

#undef PTXSTEP_ZIP_FUNCTION

/// Throws SystemError if the library cannot be loaded.
const Libzip& libzip();

}  // namespace ptxstep
