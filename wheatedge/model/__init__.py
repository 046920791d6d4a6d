"""WH-DETR: the network, its presets and its file."""
