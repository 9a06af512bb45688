"""Graph pass: simplifies the traced graph, and computes all that depends on the weights alone."""

import onnx
import onnx_ir as ir
import onnxscript.optimizer
from onnx_ir.passes.common import DeduplicateInitializersPass

from lfrt.export.finish import IR_VERSION
from lfrt.export.trace import quiet
from lfrt.runtime.folding import fold_constant_nodes

_LARGEST_SHARED = 2**28  # elements; a mask that every layer makes again is stored once


def fold_constants(model: ir.Model) -> ir.Model:
    with quiet():
        onnxscript.optimizer.optimize(model)
    proto: onnx.ModelProto = ir.to_proto(model)
    proto.ir_version = IR_VERSION
    fold_constant_nodes(proto)  # the optimiser leaves large tensors, and nodes with several outputs
    return DeduplicateInitializersPass(size_limit=_LARGEST_SHARED)(ir.from_proto(proto)).model
