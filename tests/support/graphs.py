from lfrt.kernels.scan_node import SCAN
from lfrt.runtime.graph_tools import copied


def with_a_broken_scan(model, which=-1):
    """One scan's first path runs backwards: a mistake that leaves the picture looking fine."""
    broken = copied(model)
    node = [node for node in broken.graph.node if node.op_type == SCAN][which]
    strides = next(attribute for attribute in node.attribute if attribute.name == "strides").ints
    strides[:4] = [-stride for stride in strides[:4]]
    return broken
