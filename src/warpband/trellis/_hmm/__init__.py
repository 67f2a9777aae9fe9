"""Hidden Markov models: likelihood, posteriors, best path and Baum-Welch."""
