"""Counting folders of field photos, and the results' files."""
