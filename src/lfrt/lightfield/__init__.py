"""The (U,V,H,W,C) array: file formats, colour, resizing and metrics."""
