"""Random frames of a code, sent through noise: made, and checked, where the decoder works."""
