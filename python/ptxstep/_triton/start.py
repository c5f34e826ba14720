"""What `ptxstep replay --with FILE.py` runs: python start.py FOLDER."""

import importlib
import importlib.util
import sys
from pathlib import Path

# replay/launch/triton_recompiler.cpp then tries the next Python.
HAS_NO_TRITON = 3

if __name__ == "__main__":
    # The modules beside this one must not hide the user's.
    here = Path(__file__).parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here.resolve()]
    if importlib.util.find_spec("triton") is None:
        sys.exit(HAS_NO_TRITON)
    sys.path.append(str(here.parent))
    importlib.import_module("_triton.recompile").answer_request(Path(sys.argv[1]))
