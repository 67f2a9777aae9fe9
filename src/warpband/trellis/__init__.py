"""Trellis algorithms, and the parts of channel coding that the turbo code shares."""

from warpband.trellis._crc import crc

__all__ = ["crc"]
