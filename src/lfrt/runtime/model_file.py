"""An exported model: an ONNX graph, and lfrt's description of it in the metadata."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from lfrt.errors import LfrtError, first_line
from lfrt.json_values import as_tuples
from lfrt.kernels.scan_node import DOMAIN, SCAN
from lfrt.runtime.choices import Precision, check_choice
from lfrt.runtime.device import Network
from lfrt.runtime.graph_tools import copied, tile_shape
from lfrt.runtime.reference import SAMPLED, ReferenceSample
from lfrt.runtime.tasks import TASKS, AngularTask, Task

FORMAT_VERSION = 1
METADATA_KEY = "lfrt"


@dataclass(frozen=True)
class ModelInfo:
    task: Task
    parameters: int
    precision: Precision = "fp32"
    reference: ReferenceSample | None = None  # a checkpoint has none

    def check(self, network: Network) -> None:
        """Refuses a network that does not reproduce the reference sample."""
        assert self.reference is not None
        self.reference.check(network, self.task)

    def summary(self) -> str:
        return f"{self.task.summary()}, {self.parameters:,} parameters, {self.precision}"

    def facts(self) -> dict[str, Any]:
        return {
            "task": self.task.name,
            **asdict(self.task),
            "parameters": self.parameters,
            "precision": self.precision,
        }

    def to_json(self) -> str:
        assert self.reference is not None
        fields = {"format_version": FORMAT_VERSION, **self.facts(), "reference": asdict(self.reference)}
        return json.dumps(fields, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> "ModelInfo":
        try:
            fields = {name: as_tuples(value) for name, value in json.loads(text).items()}
            if (version := fields.pop("format_version")) > FORMAT_VERSION:
                raise LfrtError(
                    f"its format version is {version}, but this lfrt reads up to {FORMAT_VERSION}; upgrade lfrt"
                )
            task, parameters, precision = (
                TASKS[fields.pop("task")],
                fields.pop("parameters"),
                fields.pop("precision"),
            )
            check_choice("precision", precision, Precision)
            reference = ReferenceSample(**fields.pop("reference"))
            info = cls(task(**fields), parameters, precision, reference)
            if min(info.task.output_shape) < 1 or len(reference.residuals) != SAMPLED:
                raise ValueError("a size is out of range")
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise LfrtError(f"its lfrt metadata is damaged ({first_line(error)}); export it again") from error
        return info


@dataclass(frozen=True)
class ModelFile:
    proto: onnx.ModelProto
    info: ModelInfo

    @classmethod
    def read(cls, path: Path) -> "ModelFile":
        try:
            return cls.parse(path.read_bytes())
        except OSError as error:
            raise LfrtError(f"cannot read {path}: {error.strerror}") from error
        except LfrtError as error:
            raise LfrtError(f"{path}: {error}") from error

    @classmethod
    def parse(cls, content: bytes) -> "ModelFile":
        try:
            proto = onnx.load_model_from_string(content)
            metadata = {entry.key: entry.value for entry in proto.metadata_props}
            if METADATA_KEY not in metadata:
                raise LfrtError("it has no lfrt metadata; make the file with `lfrt export CHECKPOINT -o MODEL.onnx`")
            info = ModelInfo.from_json(metadata[METADATA_KEY])
            onnx.checker.check_model(proto)
            for node in proto.graph.node:
                if node.domain and (node.domain, node.op_type) != (DOMAIN, SCAN):
                    raise LfrtError(f"it uses the operator {node.op_type}, which this lfrt lacks; upgrade lfrt")
        except (DecodeError, UnicodeDecodeError, onnx.checker.ValidationError) as error:
            raise LfrtError("it is damaged, or not an ONNX file; copy or export it again") from error
        return cls(proto, info)

    def serialise(self) -> bytes:
        onnx.helper.set_model_props(self.proto, {METADATA_KEY: self.info.to_json()})
        return bytes(self.proto.SerializeToString())


def specialised(proto: onnx.ModelProto, task: Task) -> onnx.ModelProto:
    """What back ends take: a graph with one input and one output, of which only the batch is free."""
    fixed = copied(proto)
    graph = fixed.graph
    if isinstance(task, AngularTask):
        coordinates = np.array(task.coordinates, np.float32)
        graph.initializer.append(onnx.numpy_helper.from_array(coordinates, graph.input.pop().name))
    for end, shape in ((graph.input[0], task.input_shape), (graph.output[0], task.output_shape)):
        declared = tile_shape(end)
        if len(declared) != len(shape) or any(old not in (0, new) for old, new in zip(declared, shape, strict=True)):
            raise LfrtError(
                f"the model's graph has tiles of {declared}, but its metadata says {shape}; export it again"
            )
        for axis, size in zip(end.type.tensor_type.shape.dim[1:], shape, strict=True):
            axis.dim_value = size
    return fixed
