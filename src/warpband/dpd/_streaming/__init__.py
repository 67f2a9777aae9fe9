"""A model applied block by block, on the three back ends."""
