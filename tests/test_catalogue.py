"""Catalogues as shops export them."""

import os
import shutil

import pytest

from retail_uda import UserError
from retail_uda.config.columns import Columns
from retail_uda.runs.folder import RunFolder
from retail_uda.shop.catalogue import read_catalogue

WOOCOMMERCE = """\ufeffID,Type,SKU,Name,"Regular price",Images,Parent
12,simple,11,Tea,1.99,"https://shop.example/up/tea.jpg, https://shop.example/up/tea%20back.jpg",
11,simple,12,Jam,2.49,https://shop.example/up/jam.jpg,
"""
VARIATIONS = """20,variable,OIL,Oil,,https://shop.example/up/oil.jpg,
21,variation,OIL/1L,Oil - 1 l,5,,OIL
22,variation,,Oil - 2 l,9,https://shop.example/up/big.jpg,id:20
"""
SHOPIFY = """Handle,Title,Body (HTML),Option1 Value,Variant SKU,Variant Price,Variant Barcode,Image Src,Variant Image,Cost per item
tea,Tea,"<p>Green,
loose</p>",Default Title,'001,1.99,'0012345678905,https://shop.example/f/tea.jpg?v=1,,0.80
tea,,,,,,,https://shop.example/f/tea-back.jpg?v=1,,
oil,Oil,,1 l,O1,5,,https://shop.example/f/oil.jpg?v=2,https://shop.example/f/oil.jpg?v=2,3
oil,,,2 l,,9,,https://shop.example/f/big.jpg?v=2,https://shop.example/f/big.jpg?v=2,6
"""  # noqa: E501


@pytest.fixture
def folder(tmp_path):
    def write(*photos, **tables):
        for name, content in ({photo: photo for photo in photos} | {f"{n}.csv": t for n, t in tables.items()}).items():
            (path := tmp_path / "shop" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content, "utf-8")
        return tmp_path / "shop"

    return write


def filed(catalogue):
    return dict(zip(map(os.path.basename, catalogue.photos.paths), catalogue.photos.products, strict=True))


@pytest.mark.parametrize(
    "expected",
    [
        {"007.jpg": "007", "007_2.JPG": "007", "JU%2F1.5L.png": "JU/1.5L", "SKU_101.jpg": "SKU_101", "B_7.jpg": "B_7"},
        {"a_1.jpg": "a", "a_2.jpg": "a", "b_1.jpg": "b"},
    ],
)
def test_a_flat_folder(folder, expected):
    assert filed(read_catalogue(folder(*expected))) == expected


def test_the_table_says_whether_numbered_photos_are_products(folder):
    with pytest.raises(UserError, match="'cola_1' and 'cola_2' two products"):
        read_catalogue(folder("cola_1.jpg", "cola_2.jpg", "tea.jpg"))
    assert read_catalogue(folder(products="id\ncola_1\ncola_2")).products == ["cola_1", "cola_2", "tea"]
    assert read_catalogue(folder(products="id\ncola")).products == ["cola", "tea"]


def test_woocommerce(folder):
    shop = folder("up/tea.jpg", "tea back.jpg", "JAM.jpg", "oil.jpg", "big.jpg", products=WOOCOMMERCE + VARIATIONS)
    found = read_catalogue(shop / "products.csv")
    assert filed(found) == {
        "tea.jpg": "11",
        "tea back.jpg": "11",
        "JAM.jpg": "12",
        "oil.jpg": "OIL/1L",
        "big.jpg": "id:22",
    }
    assert (found.details["11"], found.details["OIL/1L"]["price"]) == ({"name": "Tea", "price": "1.99"}, "5")
    assert read_catalogue(shop) == found == read_catalogue(shop / "products.csv", known=found.details)


def test_shopify(folder, caplog):
    found = read_catalogue(folder("tea.jpg?v=1", "oil.jpg", "big.jpg", export=SHOPIFY) / "export.csv")
    assert filed(found) == {"tea.jpg?v=1": "001", "oil.jpg": "O1", "big.jpg": "oil 2 l"}
    assert found.details == {
        "001": {"name": "Tea", "barcode": "0012345678905", "price": "1.99"},
        "O1": {"name": "Oil, 1 l", "barcode": "", "price": "5"},
        "oil 2 l": {"name": "Oil, 2 l", "barcode": "", "price": "9"},
    }
    assert "tea-back.jpg" in caplog.text


def test_two_columns_that_fit_are_a_question(folder):
    shop = folder("11/a.jpg", "12/a.jpg", products=WOOCOMMERCE)
    for path in (shop, shop / "products.csv"):
        with pytest.raises(UserError, match=r"--columns.id 'SKU' or --columns.id 'ID'"):
            read_catalogue(path)
        assert read_catalogue(path, Columns(id="sku")).details["11"]["name"] == "Tea"
    assert read_catalogue(shop, known={"11": {"name": "Jam"}}).details["11"]["name"] == "Jam"
    by_sku_alone = WOOCOMMERCE.replace("\n1", "\n9")
    assert read_catalogue(folder(products=by_sku_alone)).details["11"]["name"] == "Tea"


def test_photos_of_one_name_are_told_apart_by_their_folders_or_refused(folder):
    table = "Nr,Bild\n1,https://shop.example/a/front.jpg\n2,https://shop.example/b/front.jpg"
    columns = Columns(id="Nr", photos="Bild")
    with pytest.raises(UserError, match="Different photos"):
        read_catalogue(folder("front.jpg", export=table) / "export.csv", columns)
    found = read_catalogue(folder("x/a/front.jpg", "x/b/front.jpg") / "export.csv", columns)
    assert [path[-11:] for path in found.photos.paths] == ["a/front.jpg", "b/front.jpg"]


def test_a_table_without_photos_serves_a_model_but_not_training(folder):
    table = folder(prices="id,price\n007,2\n012,3") / "prices.csv"
    assert read_catalogue(table, known={"007": {}}).products == ["007", "012"]
    with pytest.raises(UserError, match="are not beside it"):
        read_catalogue(table)
    folder("012_2.jpg", "007/a.jpg", "logo.png")
    assert filed(read_catalogue(table)) == {"a.jpg": "007", "012_2.jpg": "012"}


def test_training_takes_an_export_with_named_columns(train, shop, folder):
    table = "Nr,Name,Cost,Aisle,Images\nJU-100/1L,Juice,0.80,4,https://shop.example/a.png\nCON,Corn,1,5,b.png\n"
    export = folder(export=table) / "export.csv"
    for name, product in (("a.png", "007"), ("b.png", "milk")):
        shutil.copy(shop / "catalogue" / product / "front.png", export.with_name(name))
    record = RunFolder(train(source=export, **{"columns.id": "Nr", "columns.keep": ["aisle"]})).read_record()
    assert record.details == {"CON": {"name": "Corn", "Aisle": "5"}, "JU-100/1L": {"name": "Juice", "Aisle": "4"}}
