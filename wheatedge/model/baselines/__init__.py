"""The detectors that the papers compare with, from torchvision and transformers."""
