"""The scan as a node of an ONNX graph."""

from collections.abc import Mapping
from typing import Any

from lfrt.errors import LfrtError
from lfrt.kernels.scan_order import ScanOrder

DOMAIN = "lfrt"
SCAN = "SelectiveScan"
PLUGIN_VERSION = "1"


def scan_attributes(order: ScanOrder) -> dict[str, Any]:
    # TensorRT before 10.10 finds a plugin by these two attributes, not by the node's domain.
    plugin = {"plugin_namespace": DOMAIN, "plugin_version": PLUGIN_VERSION}
    return {"sizes": list(order.sizes), "strides": list(order.strides), "length": order.length, **plugin}


def scan_order(attributes: Mapping[str, Any]) -> ScanOrder:
    try:
        sizes, strides = (tuple(map(int, attributes[name])) for name in ("sizes", "strides"))
        return ScanOrder(sizes, strides, int(attributes["length"]))
    except (KeyError, TypeError) as error:
        raise LfrtError("a scan node of the model has no valid order; export the model again") from error
