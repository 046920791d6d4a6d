"""What decides a run: its options, its start, and what its data suggests."""
