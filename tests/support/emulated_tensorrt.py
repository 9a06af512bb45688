"""NVIDIA's real TensorRT bindings, without the libraries behind them.

Enums, descriptors and the plugin's base classes are real. The builder and the runtime are stand-ins
whose every use is checked against the real signatures; their "engine" runs the standard nodes on
the CPU, in stream order, and takes each scan through the plugin's whole life. So this tests lfrt's
side of the API, and says nothing of what TensorRT itself computes.
"""

import ctypes
import importlib.util
import inspect
import pickle
import re
from functools import partial
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime

from lfrt.kernels.scan_node import DOMAIN
from lfrt.runtime.cuda.arrays import DeviceArray, allocate
from lfrt.runtime.cuda.device import CudaDevice
from lfrt.runtime.graph_tools import node_attributes
from lfrt.runtime.ort_executor import CompiledGraph, Execution
from lfrt.runtime.widen import widened
from support.emulated_driver import compile_library

_SYMBOLS = """createInferBuilder_INTERNAL createInferRefitter_INTERNAL createInferRuntime_INTERNAL
createNvOnnxParserRefitter_INTERNAL createNvOnnxParser_INTERNAL getBuilderPluginRegistry getNvOnnxParserVersion
getPluginRegistry initLibNvInferPlugins"""
_HARMLESS_WARNING = "setComputePrecision ignored for strongly typed network"


def load_bindings(installed, major, scratch):
    source = "".join(f"void *{name}(void) {{ return 0; }}" for name in _SYMBOLS.split())
    for name in ("nvinfer", "nvonnxparser", "nvinfer_plugin"):
        compile_library(scratch, f"lib{name}.so.{major}", source)
    spec = importlib.util.spec_from_file_location(f"v{major}.tensorrt", installed / "tensorrt_bindings/tensorrt.so")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.__version__ = re.search(r"-([\d.]+)\.dist", next(installed.glob("tensorrt*.dist-info")).name)[1]
    return module


def _accepts(function, arguments, keywords):
    """Whether any of the signatures that pybind11 wrote into the docstring fits."""
    for listed in re.findall(rf"^(?:\d+\. )?{function.__name__}\((.*)\) ->", function.__doc__, re.MULTILINE):
        pieces = re.split(r"(?:^|, )(\w+): ", listed)[1:]
        parameters = [
            inspect.Parameter(
                name, inspect.Parameter.POSITIONAL_OR_KEYWORD, **({"default": 0} if " = " in kind else {})
            )
            for name, kind in zip(pieces[::2], pieces[1::2], strict=True)
        ]
        try:
            inspect.Signature(parameters).bind(None, *arguments, **keywords)
            return True
        except TypeError:
            continue
    return False


def _owned(plugin):
    """TensorRT keeps a reference to each plugin that it is given. Its destructor drops one, whoever calls it."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(plugin))
    return plugin


class Checked:
    """Has the given members, but only where the real class has them, with that signature."""

    def __init__(self, real, **members):
        vars(self).update(real=real, members=members)

    def __getattr__(self, name):
        real, member = getattr(self.real, name), self.members[name]
        if isinstance(real, property):
            return member() if callable(member) else member

        def call(*arguments, **keywords):
            assert _accepts(real, arguments, keywords), real.__doc__
            return member(*arguments, **keywords)

        return call

    def __setattr__(self, name, value):
        assert getattr(self.real, name).fset
        self.members[name] = value


class DeferredSession:
    """A CPU session that works on the emulated GPU's memory, when its stream gets there."""

    def __init__(self, driver, stream, content):
        self._session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        self._enqueue, self.get_outputs = partial(driver.enqueue, stream), self._session.get_outputs

    def io_binding(self):
        real = self._session.io_binding()
        return SimpleNamespace(
            real=real,
            bind_input=lambda name, place, *rest: real.bind_input(name, "cpu", *rest),
            bind_output=lambda name, place, *rest: real.bind_output(name, "cpu", *rest),
        )

    def run_with_iobinding(self, binding, options):
        self._enqueue(partial(self._session.run_with_iobinding, binding.real, options))


class EmulatedTensorRt:
    __name__ = "tensorrt"

    def __init__(self, bindings, driver):
        self.bindings, self.driver, self.builds = bindings, driver, []

    def __getattr__(self, name):
        return getattr(self.bindings, name)

    def get_plugin_registry(self):
        assert self.bindings.get_plugin_registry
        return Checked(self.IPluginRegistry, register_creator=lambda creator, _: setattr(self, "creator", creator))

    def Builder(self, *arguments):
        assert _accepts(self.bindings.Builder.__init__, arguments, {})
        return Checked(
            self.bindings.Builder,
            create_network=self._network,
            create_builder_config=self._config,
            build_serialized_network=self._build,
        )

    def OnnxParser(self, network, logger):
        assert _accepts(self.bindings.OnnxParser.__init__, (network, logger), {})

        def parse(content):
            network.members["model"] = model = onnx.load_from_string(content)
            network.members["num_layers"] = len(model.graph.node)
            logger.log(self.ILogger.Severity.WARNING, model.graph.doc_string or _HARMLESS_WARNING)
            return not model.doc_string

        return Checked(self.bindings.OnnxParser, parse=parse, num_errors=1, get_error=lambda index: "a bad node")

    def Runtime(self, *arguments):
        assert _accepts(self.bindings.Runtime.__init__, arguments, {})
        return Checked(self.bindings.Runtime, deserialize_cuda_engine=self._engine)

    def fields(self, values):
        kind = self.PluginFieldType.INT32
        fields = [self.PluginField(name, np.array(value, np.int32, ndmin=1), kind) for name, value in values.items()]
        return self.PluginFieldCollection(fields)

    def describe(self, array, dynamic=False):
        tensor = self.PluginTensorDesc()
        tensor.dims, tensor.format = self.Dims(array.shape), self.TensorFormat.LINEAR
        tensor.type = self.DataType.HALF if array.dtype == np.float16 else self.DataType.FLOAT
        if not dynamic:
            return tensor
        described = self.DynamicPluginTensorDesc()
        described.desc = tensor
        return described

    def plugin_life(self, attributes, operands, y, stream):
        """Builds, serialises, creates again, attaches and changes shape. Returns the enqueue."""
        declared = {field.name: attributes[field.name] for field in self.creator.field_names}
        built = _owned(
            _owned(self.creator.create_plugin("scan", self.fields(declared), self.TensorRTPhase.BUILD)).clone()
        )
        inputs, outputs = ([self.describe(array, dynamic=True) for array in side] for side in (operands, [y]))
        assert all(built.supports_format_combination(index, inputs + outputs, 7) for index in range(8))
        built.configure_plugin(inputs, outputs)
        workspace = allocate((built.get_workspace_size(inputs, outputs),), np.uint8)
        stored = pickle.dumps({field.name: field.data for field in built.get_fields_to_serialize()})

        loaded = self.creator.create_plugin("scan", self.fields(pickle.loads(stored)), self.TensorRTPhase.RUNTIME)
        attached = _owned(
            _owned(loaded).get_capability_interface(self.PluginCapabilityType.RUNTIME).attach_to_context(None)
        )
        inputs, outputs = ([self.describe(array) for array in side] for side in (operands, [y]))
        attached.set_tactic(0)
        attached.on_shape_change(inputs, outputs)
        addresses = [array.address for array in operands]
        return lambda: attached.enqueue(inputs, outputs, addresses, [y.address], workspace.address, stream)

    def _network(self, flags):
        assert flags == 1 << int(self.NetworkDefinitionCreationFlag.STRONGLY_TYPED)

        def layer(index):
            is_plugin = network.members["model"].graph.node[index].domain == DOMAIN
            return Checked(self.ILayer, type=self.LayerType.PLUGIN_V3 if is_plugin else self.LayerType.SHUFFLE)

        network = Checked(self.INetworkDefinition, get_layer=layer)
        return network

    def _config(self):
        def timing_cache(content):
            return Checked(self.ITimingCache, serialize=lambda: content + b".")

        settings = {}
        return Checked(
            self.IBuilderConfig,
            settings=settings,
            set_memory_pool_limit=settings.__setitem__,
            clear_flag=lambda flag: settings.update({flag: False}),
            create_timing_cache=timing_cache,
            set_timing_cache=lambda cache, ignore_mismatch: True,
        )

    def _build(self, network, config):
        self.builds.append(config.members["settings"])
        monitor = config.members["progress_monitor"]
        monitor.phase_start("build", None, 1)
        proceed = monitor.step_complete("build", 0)
        monitor.phase_finish("build")
        return network.members["model"].SerializeToString() if proceed else None

    def _engine(self, plan):
        model = onnx.load_from_string(plan)
        ends = {end.name: end for end in (*model.graph.input, *model.graph.output)}
        modes = dict(zip(ends, (self.TensorIOMode.INPUT, self.TensorIOMode.OUTPUT), strict=True))
        shapes = {name: [axis.dim_value for axis in end.type.tensor_type.shape.dim] for name, end in ends.items()}
        return Checked(
            self.ICudaEngine,
            num_io_tensors=2,
            get_tensor_name=list(ends).__getitem__,
            get_tensor_mode=modes.get,
            get_tensor_shape=lambda name: self.Dims(shapes[name]),
            get_tensor_dtype=lambda name: self.DataType.FLOAT,
            create_execution_context=partial(self._context, model, next(iter(shapes.values()))[0]),
        )

    def _context(self, model, batch):
        addresses, device = {}, CudaDevice()
        scans = (node_attributes(node) for node in model.graph.node if node.domain == DOMAIN)
        device.scan = lambda operands, order, y: self.plugin_life(next(scans), operands, y, device.stream.handle)
        executions = []

        def execute(stream):
            if not executions:
                device.stream.handle = stream
                graph = CompiledGraph(widened(model), batch, device, partial(DeferredSession, self.driver, stream))
                executions.append(Execution(graph, ("cuda", 0)))
            (execution,) = executions
            source, target = addresses.values()
            device.stream.copy(DeviceArray(source, execution.input.shape, execution.input.dtype), execution.input)
            execution()
            device.stream.copy(execution.output, DeviceArray(target, execution.output.shape, execution.output.dtype))
            return True

        def set_address(name, address):
            addresses[name] = address
            return True

        return Checked(self.IExecutionContext, set_tensor_address=set_address, execute_async_v3=execute)
