import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retail_uda import Classifier
from retail_uda.errors import UserError
from retail_uda.recognition.onnx_file import read_apart


def small_model():
    """It has fields on both sides of the metadata."""
    graph = onnx.helper.make_graph([], "name " * 50, [], [])
    return onnx.helper.make_model(graph, functions=[onnx.helper.make_function("own", "nothing", [], [], [], [])])


@given(metadata=st.dictionaries(st.text(), st.text(max_size=200), max_size=4))
def test_metadata_and_graph_are_read_as_onnx_wrote_them(metadata, tmp_path):
    onnx.helper.set_model_props(model := small_model(), metadata)
    onnx.save(model, path := tmp_path / "model.onnx")
    assert read_apart(path) == (small_model().SerializeToString(), metadata)


@pytest.mark.parametrize("content", [b"", b"\0" * 1000, b"\xff" * 1000, b"id,name\n1,Milk\n", b"\x72\x03\x0a\x05a"])
def test_a_file_of_another_kind_is_refused(content, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(UserError, match="cannot be opened as an ONNX model"):
        Classifier(path)


@pytest.mark.parametrize("kept", [1, 1000, -1000, -1])
def test_a_file_that_is_cut_short_is_refused(model, kept):
    model.write_bytes(model.read_bytes()[:kept])
    with pytest.raises(UserError, match="cut short"):
        Classifier(model)
