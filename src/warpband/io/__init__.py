"""Recordings in and out: SigMF, raw I/Q, NumPy, MATLAB and text, whole or in pieces.

Samples are ``[channels, n]``: complex64, or float32 for real data. Integer I/Q has full scale 1.0.
"""

from warpband.io._reader import Reader, open, read, read_array
from warpband.io._recording import Recording
from warpband.io._writer import Writer, create, write, write_array

__all__ = [
    "Reader",
    "Recording",
    "Writer",
    "create",
    "open",
    "read",
    "read_array",
    "write",
    "write_array",
]
