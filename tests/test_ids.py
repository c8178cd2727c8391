"""One rule for ids, and their spelling as folders."""

import ntpath
import os

import pytest
from hypothesis import given, settings, strategies
from PIL import Image

from retail_uda import UserError
from retail_uda.ids import checked_id, folder_name, folder_names, id_of_folder, product_folder
from retail_uda.photos.folders import read_labelled, read_list_file, read_test_set
from retail_uda.photos.synthesis.catalogue import synthesize

SKUS = ["JU-100/1L", "YO:12", "CON", "nul.5", "ab", "AB", "Ab", ".5L", "Inc.", "a%2Fb", "%_x", "__MACOSX", '12"', "#1"]


def photo_at(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (8, 8), "red").save(path)


def test_real_skus_get_folders_that_any_disk_holds():
    names = folder_names(map(checked_id, SKUS))
    assert [id_of_folder(name) for name in names.values()] == SKUS
    assert len({name.casefold() for name in names.values()}) == len(SKUS)
    assert not any(ntpath.isreserved(name) or set(name) & set('<>:"/\\|?*') for name in names.values())
    assert [names[sku] for sku in ("JU-100/1L", "CON", "ab", "AB")] == ["JU-100%2F1L", "%_CON", "ab", "%_AB"]


@settings(max_examples=500)
@given(strategies.lists(strategies.sampled_from(["%", "25", "2F", "2E", "_", "/", ".", "a", "CON"]), min_size=1))
def test_the_spelling_is_reversible(pieces):
    assert id_of_folder(folder_name("".join(pieces))) == "".join(pieces)


@pytest.mark.parametrize("name", ["2%fat", "3%250ml", "100%BEEF", "10%20pack", "50%"])
def test_a_percent_sign_in_a_folder_stays(name):
    assert id_of_folder(name) == name


@pytest.mark.parametrize("bad", ["", "..", " a", "a\nb", "caf\udce9", "x" * 201, "/" * 100])
def test_what_is_no_id(bad):
    with pytest.raises(UserError, match="cannot be a product's id"):
        checked_id(bad)


def test_skus_survive_filing_reading_and_synthesis(tmp_path):
    for sku in SKUS * 2:
        photo_at(product_folder(tmp_path / "catalogue", sku) / "a.png")
    assert sorted(read_labelled(tmp_path / "catalogue").products) == sorted(SKUS)
    synthesize(read_labelled(tmp_path / "catalogue"), tmp_path / "out", ["O"], None, 1, 0)
    assert sorted(read_test_set(tmp_path / "out" / "photos", SKUS).products) == sorted(SKUS)


def test_a_folder_that_is_not_utf8_is_refused_unless_a_stored_model_has_it(tmp_path):
    photo_at(tmp_path / os.fsdecode(b"caf\xe9") / "a.png")
    with pytest.raises(UserError, match="not UTF-8"):
        read_labelled(tmp_path)
    assert read_test_set(tmp_path, ["caf\udce9"]).products == ["caf\udce9"]


def test_list_lines_with_hashes_and_quotes(tmp_path):
    def read(text):
        (tmp_path / "list.txt").write_text(text)
        return read_list_file(tmp_path / "list.txt").products

    photo_at(tmp_path / "#1" / "a.png")
    photo_at(tmp_path / "b c.png")
    lines = ["# path label", "#1/a.png JU/1", "#b c.png out", "# b c.png out", '"b c.png" "oat milk"', "b c.png '007'"]
    assert read("\n".join([*lines, "b c.png\trye bread", 'b c.png 12"'])) == [
        *("JU/1", "oat milk", "007", "rye bread", '12"')
    ]
    for line in ("#2/a.png tea", "b c.png oat milk", 'b c.png "tea'):
        with pytest.raises(UserError, match="ine 2 of"):
            read(f"b c.png tea\n{line}")


def test_a_split_data_set_points_to_its_training_part(tmp_path):
    for split in ("train", "valid", "test"):
        photo_at(tmp_path / split / "tea" / "a.png")
    with pytest.raises(UserError, match=r"such as '.*train/'"):
        read_labelled(tmp_path)
