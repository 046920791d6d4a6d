"""A field trial's plots: from a field book or outlines, to a table of densities."""
