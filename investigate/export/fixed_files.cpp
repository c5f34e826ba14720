#include "investigate/export/fixed_files.hpp"

namespace ptxstep {

void write_fixed_reproducer_files(OutputFolder& folder) {
  folder.write("README.md",
#include "investigate/export/assets/README.md.inc"
  );
  folder.write("Makefile",
#include "investigate/export/assets/Makefile.inc"
  );
  folder.write("reproduce.cpp",
#include "investigate/export/assets/reproduce.cc.inc"
  );
  folder.write("support/addresses.hpp",
#include "investigate/export/assets/addresses.hpp.inc"
  );
  folder.write("support/buffers.hpp",
#include "investigate/export/assets/buffers.hpp.inc"
  );
  folder.write("support/driver.hpp",
#include "investigate/export/assets/driver.hpp.inc"
  );
  folder.write("support/files.hpp",
#include "investigate/export/assets/files.hpp.inc"
  );
  folder.write("support/module.hpp",
#include "investigate/export/assets/module.hpp.inc"
  );
  folder.write("support/recording.hpp",
#include "investigate/export/assets/recording.hpp.inc"
  );
}

}  // namespace ptxstep
