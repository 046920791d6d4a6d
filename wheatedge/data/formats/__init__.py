"""One reader for each label format, and how they are recognised."""
