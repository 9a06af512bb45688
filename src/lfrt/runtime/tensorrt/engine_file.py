"""An engine on disk: a plain TensorRT plan, and beside it a JSON file that is bound to it by hash."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from lfrt.errors import LfrtError
from lfrt.files import replacing
from lfrt.runtime.model_file import ModelInfo

Platform = dict[str, str]  # all that an engine is tied to


@dataclass(frozen=True)
class EngineFile:
    plan: bytes
    info: ModelInfo
    platform: Platform
    batch: int

    def write(self, path: Path) -> None:
        """A kill between the two renames leaves a pair whose hash shows that it does not match."""
        facts = {
            "sha256": hashlib.sha256(self.plan).hexdigest(),
            "platform": self.platform,
            "batch": self.batch,
            "model": json.loads(self.info.to_json()),
        }
        with replacing(path) as staged_plan, replacing(metadata_path(path)) as staged_facts:
            staged_plan.write_bytes(self.plan)
            staged_facts.write_text(json.dumps(facts))

    @classmethod
    def read(cls, path: Path) -> "EngineFile":
        again = "build it again with `lfrt build MODEL.onnx`"
        try:
            plan, facts = path.read_bytes(), json.loads(metadata_path(path).read_bytes())
            if hashlib.sha256(plan).hexdigest() != facts["sha256"]:
                raise LfrtError(
                    f"{path} is truncated, or is not the engine that {metadata_path(path).name} describes; {again}"
                )
            return cls(
                plan,
                ModelInfo.from_json(json.dumps(facts["model"])),
                dict(facts["platform"]),
                int(facts["batch"]),
            )
        except OSError as error:
            raise LfrtError(
                f"cannot read {error.filename}: {error.strerror}; an engine needs both its files, so {again}"
            ) from error
        except (KeyError, TypeError, ValueError) as error:
            raise LfrtError(f"{metadata_path(path)} is damaged; {again}") from error

    def check_platform(self, here: Platform) -> None:
        for part, found in here.items():
            if (built := self.platform.get(part)) != found:
                raise LfrtError(
                    f"the engine was built with {built}, but this is {found}; run `lfrt build MODEL.onnx` here"
                )


def metadata_path(engine: Path) -> Path:
    return engine.with_name(engine.name + ".json")
