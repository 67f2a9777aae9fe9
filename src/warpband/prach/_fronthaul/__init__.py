"""Split 7.2: O-RAN samples, packets and captures."""
