"""Graph pass: computes everything that depends on the weights alone, and drops what is unused."""

import onnx_ir as ir
import onnxscript.optimizer

_LARGEST_FOLDED = 2**26  # elements; the default would leave the larger weights' transposes in the graph


def fold_constants(model: ir.Model) -> None:
    onnxscript.optimizer.optimize_ir(
        model,
        input_size_limit=_LARGEST_FOLDED,
        output_size_limit=_LARGEST_FOLDED,
        # A slice of a shared weight is left alone by default, for fear of storing it twice.
        should_fold=lambda node: True if node.op_type in {"Slice", "Split", "Transpose", "Gather"} else None,
    )
