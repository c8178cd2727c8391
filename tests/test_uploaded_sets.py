"""Test folders as staff hand them over."""

from types import SimpleNamespace

import pytest

from retail_uda import UserError
from retail_uda.app.uploaded_sets import find_test_set
from retail_uda.app.uploads import MOST_FILES, Uploads

INFO = SimpleNamespace(
    products=["1", "2", "3", "12/34"], details={"1": {"name": "Oat drink"}, "2": {"name": "Tea"}, "3": {"name": "Tea"}}
)


@pytest.fixture
def read():
    uploads = Uploads()

    def reading(*names, folder="Monday"):
        token = uploads.begin(folder)
        for name in names:
            uploads.add(token, name, b"")
        photos, notes = find_test_set(uploads.folder(token), INFO, uploads.name(token))
        return photos.products, photos.difficulties, " ".join(notes)

    yield reading
    uploads.close()


def test_what_can_be_read_is_read_and_says_how(read):
    assert read("1/10:15.jpg", "12%2F34/a.jpg") == (["1", "12/34"], [], "")
    assert read("oat DRINK/a.jpg", "2/a.jpg") == (["2", "1"], [], "")
    assert read("a.jpg", folder="Oat drink") == (["1"], [], "")
    parent = read("catalogue/1/a.jpg", "crops/a.jpg", "test/easy/2/a.jpg", "test/hard/3/a.jpg")
    assert parent == (["2", "3"], ["easy", "hard"], "Only the photos in 'test' were used.")
    products, _, note = read("1/a.jpg", "misc/a.jpg", "Tea/a.jpg", "a.jpg")
    assert products == ["1"] and note.startswith("Left out") and note.endswith("'Tea', 'loose photos', 'misc'.")


def test_the_rest_says_what_to_do(read):
    with pytest.raises(UserError, match=r"'Monday/early', 'Monday/late'\. Choose one"):
        read("early/1/a.jpg", "late/1/a.jpg")
    with pytest.raises(UserError, match="Put each product's photos in a folder with its number or its name"):
        read("holiday/a.jpg")
    with pytest.raises(UserError, match="Choose a smaller folder"):
        Uploads().begin("All", files=MOST_FILES + 1)
