"""The BCJR algorithm: a-posteriori LLRs of the input of a trellis."""
