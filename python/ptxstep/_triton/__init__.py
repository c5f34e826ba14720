"""What ptxstep knows of Triton. `replay --with FILE.py` runs this where the rest of the package may
not be installed, so it imports only Triton and the standard library."""
