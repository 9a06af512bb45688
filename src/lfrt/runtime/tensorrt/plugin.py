"""The selective scan as an IPluginV3: a thin shell around the CUDA launcher."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lfrt.errors import LfrtError
from lfrt.kernels.scan_node import DOMAIN, PLUGIN_VERSION, SCAN, scan_order
from lfrt.kernels.scan_operands import ACTIVATIONS
from lfrt.runtime.cuda.arrays import DeviceArray
from lfrt.runtime.cuda.scan import GpuScan

# The workspace is sized for "multiprocessors" when the engine is built, so the engine remembers it.
FIELDS = ("sizes", "strides", "length", "multiprocessors")
_FLOAT = np.dtype(np.float32)


class ScanLayer:
    """The plugin's logic, which needs no TensorRT."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self.fields = {name: np.array(fields[name], np.int32, ndmin=1) for name in FIELDS}
        self._order = scan_order({**self.fields, "length": self.fields["length"][0]})

    def workspace_bytes(self, shapes: Sequence[Sequence[int]]) -> int:
        return self._scan(shapes).scratch_bytes

    def enqueue(self, operands: Sequence[DeviceArray], output: int, workspace: int, stream: int) -> None:
        """Only the process's first run of a scan allocates. Later ones can be captured in a CUDA graph."""
        scan = self._scan([operand.shape for operand in operands])
        y, scratch = (
            DeviceArray(output, operands[0].shape, _FLOAT),
            DeviceArray(workspace, (scan.scratch_bytes // 4,), _FLOAT),
        )
        scan.bind(operands, y, scratch).launch(stream)

    def _scan(self, shapes: Sequence[Sequence[int]]) -> GpuScan:
        return GpuScan(shapes, self._order, int(self.fields["multiprocessors"][0]))


def plugin_creator(trt: Any, complain: Callable[[str], None]) -> Any:
    """The classes are made here because their bases come from whichever TensorRT is installed."""
    bases = (trt.IPluginV3, trt.IPluginV3OneCore, trt.IPluginV3OneBuild, trt.IPluginV3OneRuntime)
    numpy_types: dict[Any, np.dtype[Any]] = {trt.DataType.FLOAT: _FLOAT, trt.DataType.HALF: np.dtype(np.float16)}

    def field_collection(fields: Mapping[str, Any]) -> Any:
        kind = trt.PluginFieldType.INT32
        return trt.PluginFieldCollection([trt.PluginField(name, values, kind) for name, values in fields.items()])

    class Plugin(*bases):  # type: ignore[misc]
        def __init__(self, layer: ScanLayer) -> None:
            for base in bases:
                base.__init__(self)
            self.plugin_name, self.plugin_version, self.plugin_namespace = SCAN, PLUGIN_VERSION, DOMAIN
            self.num_outputs = 1
            self.layer = layer
            self.serialised = field_collection(layer.fields)  # TensorRT 10.3 keeps a pointer into this

        def get_capability_interface(self, kind: Any) -> Any:
            return self

        def clone(self) -> Any:
            return Plugin(self.layer)

        def get_output_data_types(self, input_types: list[Any]) -> list[Any]:
            return [trt.DataType.FLOAT]

        def get_output_shapes(self, inputs: list[Any], shape_inputs: list[Any], builder: Any) -> list[Any]:
            return [trt.DimsExprs(inputs[0])]

        def supports_format_combination(self, position: int, tensors: list[Any], input_count: int) -> bool:
            tensor = tensors[position].desc
            wanted = tensors[0].desc.type if position < ACTIVATIONS else trt.DataType.FLOAT
            return bool(tensor.format == trt.TensorFormat.LINEAR and tensor.type == wanted and wanted in numpy_types)

        def configure_plugin(self, inputs: list[Any], outputs: list[Any]) -> None:
            self.get_workspace_size(inputs, outputs)  # an exception there means 0 bytes; here it stops the build

        def get_workspace_size(self, inputs: list[Any], outputs: list[Any]) -> int:
            return self.layer.workspace_bytes([tuple(tensor.desc.dims) for tensor in inputs])

        def get_fields_to_serialize(self) -> Any:
            return self.serialised

        def attach_to_context(self, context: Any) -> Any:
            return self.clone()

        def set_tactic(self, tactic: int) -> None:
            """There is only one."""

        def on_shape_change(self, inputs: list[Any], outputs: list[Any]) -> None:
            """`enqueue` is told the shapes too."""

        def enqueue(
            self,
            input_types: list[Any],
            output_types: list[Any],
            inputs: list[int],
            outputs: list[int],
            workspace: int,
            stream: int,
        ) -> None:
            operands = [
                DeviceArray(address, tuple(tensor.dims), numpy_types[tensor.type])
                for address, tensor in zip(inputs, input_types, strict=True)
            ]
            try:
                self.layer.enqueue(operands, outputs[0], workspace, stream)
            except LfrtError as error:
                complain(str(error))  # TensorRT reports only that a plugin failed
                raise

    class Creator(trt.IPluginCreatorV3One):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.IPluginCreatorV3One.__init__(self)
            self.name, self.plugin_version, self.plugin_namespace = SCAN, PLUGIN_VERSION, DOMAIN
            self.declared = field_collection(dict.fromkeys(FIELDS, np.zeros(0, np.int32)))
            self.field_names = self.declared

        def create_plugin(self, name: str, fields: Any, phase: Any) -> Any:
            return Plugin(ScanLayer({field.name: field.data for field in fields if field.name in FIELDS}))

    return Creator()
