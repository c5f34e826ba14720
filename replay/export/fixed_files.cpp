#include "replay/export/fixed_files.hpp"

namespace ptxstep {

void write_fixed_reproducer_files(OutputFolder& folder) {
  folder.write("README.md",
#include "replay/export/assets/README.md.inc"
  );
  folder.write("Makefile",
#include "replay/export/assets/Makefile.inc"
  );
  folder.write("reproduce.cpp",
#include "replay/export/assets/reproduce.cc.inc"
  );
  folder.write("support/addresses.hpp",
#include "replay/export/assets/addresses.hpp.inc"
  );
  folder.write("support/buffers.hpp",
#include "replay/export/assets/buffers.hpp.inc"
  );
  folder.write("support/driver.hpp",
#include "replay/export/assets/driver.hpp.inc"
  );
  folder.write("support/files.hpp",
#include "replay/export/assets/files.hpp.inc"
  );
  folder.write("support/module.hpp",
#include "replay/export/assets/module.hpp.inc"
  );
  folder.write("support/recording.hpp",
#include "replay/export/assets/recording.hpp.inc"
  );
}

}  // namespace ptxstep
