"""Least-squares fits of amplifier models and predistorters."""
