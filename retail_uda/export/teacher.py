"""A run's teacher as a graph of its own, which labelling runs and every export takes in."""

import onnx

from retail_uda.export.graph import TeacherGraph, build_graph
from retail_uda.export.int8 import quantise
from retail_uda.files import write_bytes
from retail_uda.models.network import Describer
from retail_uda.models.pretrained import find_architecture, load_pretrained
from retail_uda.runs.folder import Record, RunFolder


def write_teacher(record: Record, run: RunFolder) -> None:
    settings = record.settings
    if run.teacher.exists():
        return
    if settings.from_run and (folder := RunFolder(settings.from_run)).teacher.exists():
        earlier = folder.read_record()
        if earlier and (earlier.settings.teacher, earlier.colour) == (settings.teacher, record.colour):
            return write_bytes(run.teacher, folder.teacher.read_bytes())
    architecture = find_architecture(settings.teacher, "--teacher")
    side = architecture.native_side
    teacher = Describer(load_pretrained(settings.teacher, side, "--teacher"), side, architecture.mean, architecture.std)
    teacher.grey = record.colour is False
    model = quantise(build_graph(TeacherGraph(teacher)))
    facts = {"side": str(side), "parts": " ".join(map(str, teacher.encoder.parts)), "name": architecture.name}
    onnx.helper.set_model_props(model, facts)
    write_bytes(run.teacher, model.SerializeToString())
