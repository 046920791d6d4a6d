"""From a photo of any size to its detections."""
