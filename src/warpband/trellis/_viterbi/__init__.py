"""The Viterbi algorithm: the most likely input of a trellis."""
