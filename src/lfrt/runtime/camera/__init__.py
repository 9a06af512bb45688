"""Frames from cameras, videos and pipes: their pixel formats, their rigs, and the threads that move them."""
