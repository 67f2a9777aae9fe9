"""The iterative decoder. ``_reference.py`` describes it; the CPU and CUDA code follow that."""
