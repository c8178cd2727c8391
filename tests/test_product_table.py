import csv
import io

import pytest
from hypothesis import given, strategies

from retail_uda import UserError
from retail_uda.config.columns import Columns
from retail_uda.shop.catalogue import read_catalogue
from retail_uda.shop.product_table import detail, to_spreadsheet, with_detail

EXPECTED = {"007": {"name": "Café, mild", "barcode": "0012345678905"}}


@pytest.fixture
def read(tmp_path):
    def reading(content, **columns):
        (tmp_path / "products.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_catalogue(tmp_path / "products.csv", Columns(**columns), known={"007": {}}).details

    return reading


@pytest.mark.parametrize(
    "content",
    [
        'id,name,barcode\n007,"Café, mild",0012345678905',
        "\ufeffID;Name;barcode;\r\n007;Café, mild;0012345678905;\r\n;;;\r\n",
        "sep=;\rid;name;barcode\r007;Cafe\u0301, mild;0012345678905\r",
        "\nname\tid\tbarcode\nCafé,\xa0mild \t 007\t0012345678905\n\n",
        "Prices, January\n\nSKU;Title;EAN\n'007;Café, mild;'0012345678905\n",
        'id,name,barcode\n007,"Café, mild",0012345678905,\n',
    ],
)
def test_as_spreadsheets_save_it(read, content):
    assert read(content) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,barcode\n007,8.80123E+12", r"Line 2 .* '8.80123E\+12'"),
        ("id;barcode\n007;8,80123E+12", "spreadsheet has turned"),
        ("id,name\n7,Tea", "leading zeros"),
        ("id,name\n007,Tea\n007,Jam", "second time"),
        ("id,name\n007,Tea, green", "more cells"),
        ("id,name,price,\n007,a,1,99", "Line 2 .* more cells"),
        ("id,name,price,barcode\n007,a,1,99,", "Line 2 .* more cells"),
        ("id,name,price\n1,Jam,\n007,Tea, green,", "Line 3 .* more cells"),
        ('id,name\n"0\n7",Tea', "line 3 .* cannot be a product's id"),
        ("name\nTea", "column called 'id'"),
        ('id,name\n007,"Tea', "not valid CSV"),
        ("id,name\n007,Café".encode("cp1252"), "CSV UTF-8"),
        ("id,name\n007,Tea".encode("utf-16-le"), "CSV UTF-8"),
        ("", "empty"),
        ("id,name\n", "lists no products"),
    ],
)
def test_what_is_ambiguous_is_named(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_a_small_number_in_scientific_form_is_no_lost_barcode(read):
    assert read("id,price\n007,1.99E+00") == {"007": {"price": "1.99E+00"}}


def test_only_name_barcode_and_price_leave_the_table_unless_more_are_asked_for(read):
    table = "id,Name,Price,Cost,Aisle,Preis\n007,Tea,1.99,0.80,4,2.10"
    assert read(table) == {"007": {"name": "Tea", "Price": "1.99"}}
    assert read(table, keep=("aisle",), price="preis") == {"007": {"name": "Tea", "price": "2.10", "Aisle": "4"}}
    with pytest.raises(UserError, match=r"no column 'shelf' for --columns.keep"):
        read(table, keep=("shelf",))
    assert detail(read(table)["007"], "price") == "1.99"
    assert with_detail(read(table)["007"], "price", "2") == {"name": "Tea", "Price": "2"}


@given(strategies.text("=+-@\t\r 07a,\"'\n", max_size=8))
def test_no_cell_becomes_a_formula(cell):
    [[written, number]] = csv.reader(io.StringIO(to_spreadsheet([[cell, -1]]).decode("utf-8-sig"), newline=""))
    assert written in (cell, f"'{cell}") and number == "-1"
    assert not written.lstrip().startswith(tuple("=+-@"))
