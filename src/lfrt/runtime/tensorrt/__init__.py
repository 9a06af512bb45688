"""TensorRT: the scan plugin, building engines, keeping them, and running them."""
