"""The loader, raced against its peers and timed part by part."""
