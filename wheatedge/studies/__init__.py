"""The papers' experiments, and users' own: arms trained over several seeds, and compared."""
