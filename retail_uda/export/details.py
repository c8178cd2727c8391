"""What a model file says about itself, written without touching its graph."""

import hashlib
from dataclasses import replace

import onnx
from google.protobuf.message import DecodeError

from retail_uda.errors import UserError
from retail_uda.files import write_bytes
from retail_uda.recognition.model_file import ModelInfo
from retail_uda.runs.folder import RunFolder
from retail_uda.shop.decisions import by_topic, with_details


def set_info(model: onnx.ModelProto, info: ModelInfo) -> None:
    """Under an id that differs between any two different files."""
    model.ClearField("metadata_props")
    content = model.SerializeToString() + repr(replace(info, id="").to_metadata()).encode()
    onnx.helper.set_model_props(model, replace(info, id=hashlib.sha256(content).hexdigest()[:12]).to_metadata())


def update_details(run: RunFolder) -> None:
    """Give a run's model the table's changes that it lacks. The file is replaced at once, and all else in it stays."""
    record = run.read_record()
    assert record
    if not record.decisions:
        return
    try:
        model = onnx.load(run.model)
    except DecodeError:
        raise UserError(f"'{run.model}' is damaged. Delete it, and the same command writes it anew.") from None
    info = ModelInfo.from_metadata({entry.key: entry.value for entry in model.metadata_props}, run.model)
    held = info.decisions
    if new := [own for own in record.decisions if own.topic not in held or own.time > held[own.topic].time]:
        details = with_details(info.details, new)
        set_info(model, replace(info, details=details, decisions=held | by_topic(new), network=info.network_id))
        write_bytes(run.model, model.SerializeToString())
