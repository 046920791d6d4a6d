"""Field books as people keep them, and the plots that photos' names give."""

from datetime import datetime

import numpy as np
import openpyxl
import pytest

from wheatedge import WheatedgeError
from wheatedge.trial.assign import plots_of
from wheatedge.trial.book import Book, read_book

PLOTS = {"007": {"Genotype": "Apache", "N, kg": "0"}, "101": {"Genotype": "Rémy", "N, kg": ""}}


def read(tmp_path, text):
    (tmp_path / "book.csv").write_text(text, encoding="utf-8", newline="")
    return read_book(tmp_path / "book.csv")


@pytest.mark.parametrize(
    "text",
    [
        'plot,Genotype,"N, kg"\n007,Apache,0\n101,Rémy,\n',
        "\ufeffTrial 4;;\r\n\r\nGenotype;Plot ID;N, kg;\r\nApache; 007 ;0;\r\n;;\r\nRémy;101\r\n",
        "PLOT\tGenotype\tN, kg\n007\tApache\t0\nPLOT\tGenotype\tN, kg\n101\tRémy\n007\t\t0\nSum\n",
    ],
)
def test_a_book_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text).plots == PLOTS


def test_a_workbook_reads_as_it_is_shown(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes on the plots"])
    sheet = workbook.create_sheet()
    for row in (["Trial 4"], ["Plot", "sown"], [7, datetime(2024, 10, 3)], [101.0]):
        sheet.append(row)
    sheet["A3"].number_format = "000"
    workbook.save(tmp_path / "book.xlsx")
    plots = read_book(tmp_path / "book.xlsx").plots
    assert plots == {"007": {"sown": "2024-10-03"}, "101": {"sown": ""}}


def test_a_column_is_not_taken_for_one_that_looks_like_it(tmp_path):
    headings = ["N %", "N", "施肥 1", "品种 1", "Seed rate"]
    book = read(tmp_path, f"plot,{','.join(headings)}\n1,a,b,c,d,e\n")
    assert [*map(book.column, headings)] == headings
    loosely = [*map(book.column, ["n", "品种1", "seed_rate", "1"])]
    assert loosely == ["N", "品种 1", "Seed rate", None]


def test_no_column_is_lost_to_one_of_ours_or_to_its_twin(tmp_path):
    book = read(tmp_path, "plot,Count,check,a,a,,品种\n1,52,yes,x,y,z,w\n")
    names = ["Count_book", "check_book", "a", "a_book", "column_6", "品种"]
    assert book.plots["1"] == dict(zip(names, ["52", "yes", *"xyzw"], strict=True))
    assert book.column("品种") == "品种"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("entry,genotype\n1,a\n", "a column called plot"),
        ("plot,genotype\n", "names no plots"),
        ("plot,site\n1,north\n1,south\n", "line 3: plot '1' has 'south' as its site"),
        ('plot,note\n1,"lodged\n2,fine\n', "line 2: a quotation mark is not closed"),
        ("plot,yield\n1,8,5\n", "line 2: the row has 1 more cells"),
    ],
)
def test_an_ambiguous_book_is_refused(tmp_path, text, message):
    with pytest.raises(WheatedgeError, match=message):
        read(tmp_path, text)


def fits(photo, plots, images=None):
    return plots_of([photo], Book({plot: {} for plot in plots}, images or {}))[0][photo]


@pytest.mark.parametrize(
    ("photo", "plots"),
    [
        ("1/a.jpg", "1"),
        ("101/a.jpg", "101"),
        ("101_1.jpg", "101"),
        ("101/2.jpg", "101"),
        ("1 (2).jpg", "1"),
        ("Plot1_2.JPG", "1"),
        ("2/plot 101/IMG_0001.jpg", "101"),
        ("2024-06-12/rep 2/1/DJI_0012.jpg", "1"),
        ("2024/wheat_101_north.jpg", "101"),
        ("1_photo_2_2024-06-12-10-02-01.jpg", "1"),
        ("007.jpg", "007"),
        ("7.jpg", "007"),
        ("012/a.jpg", "12"),
        ("30.jpg", "30.0"),
        ("a-1.jpg", "A-1"),
        ("a_1_2/x.jpg", "A-1-2"),
        ("plot photos/b07_left.jpg", "B7"),
        ("1_101.jpg", "1 101"),
        ("1/2.jpg", "1 2"),
        ("plot1-plot2.jpg", "1 2"),
        ("IMG_0101.jpg", ""),
        ("IMG_20240612_1.jpg", ""),
        ("1010/a.jpg", ""),
        ("June 12/2 Sept/a.jpg", ""),
        ("12_marquis.jpg", "12"),
        ("999_1.jpg", ""),
        ("99/12.jpg", ""),
        ("plot 999/1.jpg", ""),
        ("12.06.2024/field2/a.jpg", ""),
    ],
)
def test_the_plot_that_a_path_gives(photo, plots):
    assert (
        fits(photo, ["1", "2", "12", "30.0", "101", "007", "A-1", "A-1-2", "B7"]) == plots.split()
    )


def test_zeros_tell_plots_apart_where_the_book_has_both():
    assert [fits(f"{name}.jpg", ["7", "007"]) for name in ("7", "007", "07")] == [
        ["7"],
        ["007"],
        ["7", "007"],
    ]


def test_no_photo_goes_to_a_wrong_plot():
    rng = np.random.default_rng(0)
    plots = [str(number) for number in range(1, 300)]
    layouts = ["{0}/IMG_{1:04}.jpg", "{0}_{1}.jpg", "rep {1}/{0:03}.jpg", "{1}/plot{0}.jpg"]
    for layout in layouts:
        truth = {
            layout.format(*pair): str(pair[0]) for pair in rng.integers(1, (300, 13), (300, 2))
        }
        found = plots_of([*truth], Book({plot: {} for plot in plots}, {}))[0]
        assert all(truth[photo] in found[photo] for photo in truth)
        assert np.mean([len(each) == 1 for each in found.values()]) > 0.85


def test_an_image_column_assigns_photos(tmp_path):
    book = read(
        tmp_path,
        'plot,image\n1,"a.JPG, b.jpg"\n1,C:\\trial\\x\\c.jpg\n2,d; twin.jpg; gone.jpg\n'
        "3,b.jpg\n4,\n",
    )
    photos = ["x/a.jpg", "x/b.jpg", "x/c.jpg", "4/d.png", "x/twin.jpg", "y/twin.jpg"]
    found, missing = plots_of([*photos, "1/e.jpg", "4/f.jpg"], book)
    assert [*found.values()] == [["1"], ["1", "3"], ["1"], ["2"], [], [], [], ["4"]]
    assert missing == {"2": ["twin.jpg", "gone.jpg"]}
