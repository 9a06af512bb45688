"""Graph pass: makes the graph a self-contained, valid file."""

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import ClearMetadataAndDocStringPass

from lfrt.export.scan_body import scan_function
from lfrt.kernels.scan_node import DOMAIN

IR_VERSION = 9  # the newest that TensorRT 10.3 knows


def finish(model: ir.Model) -> onnx.ModelProto:
    ClearMetadataAndDocStringPass()(model)  # the tracer's stack traces name the author's files
    proto = ir.to_proto(model)
    proto.ir_version, proto.producer_name, proto.producer_version = IR_VERSION, "lfrt", ""
    del proto.graph.value_info[:]
    for value in [*proto.graph.input, *proto.graph.output, *proto.graph.initializer]:
        del value.metadata_props[:]
    for value in [*proto.graph.input, *proto.graph.output]:
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    if any(node.domain == DOMAIN for node in proto.graph.node):
        proto.functions.append(scan_function())
    return proto
