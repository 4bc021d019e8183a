import numpy as np
import pytest
from benchmark_support import random_run, write

from siamfcpp_ros import UserError
from siamfcpp_ros.datasets.boxfiles import read_boxes, read_results, result_line

BOXES = [[10, 20.5, 30, 40], [np.nan] * 4, [-2, 22, 32, 42]]
CLEAN = "10,20.5,30,40\nNaN,NaN,NaN,NaN\n-2,22,32,42\n"
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "  "),
    "comma and space": CLEAN.replace(",", ", "),
    "separators differ by line": "10\t20.5\t30\t40\nnan nan nan nan\n-2,22,32,42",
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n") + "\r\n\r\n",
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "quoted": '"10","20.5","30","40"\n"NaN","NaN","NaN","NaN"\n"-2","22","32","42"\n',
    "header": "X,Y,Width (px),Height (px)\n" + CLEAN,
    "title and comment": "Flight 12,,,\n,,,\n# x y w h\n" + CLEAN + ",,,\n",
    "title of numbers": "Run 3 of 12 2024\n" + CLEAN,
    "zeros": CLEAN.replace("NaN", "0"),
    "minus ones": CLEAN.replace("NaN", "-1"),
    "one NaN": CLEAN.replace("NaN,", ""),
    "polygons": "25,20.5,40,30,20,60.5,10,50\n0,0,0,0,0,0,0,0\n-2,22,30,22,30,64,-2,64\n",
    "named polygons": "x1,y1,x2,y2,x3,y3,x4,y4\n25,20.5,40,30,20,60.5,10,50\nnan\n-2,22,30,22,30,64,-2,64\n",
    "polygons from 0": "x0,y0,x1,y1,x2,y2,x3,y3\n25,20.5,40,30,20,60.5,10,50\nnan\n-2,22,30,22,30,64,-2,64\n",
    "prefixed corners": "bbox_x1,bbox_y1,bbox_x2,bbox_y2\n10,20.5,40,60.5\n0,0,0,0\n-2,22,30,64\n",
    "unknown sizes": "left,top,bw,bh\n" + CLEAN,
    "named columns": "frame,w,h,x,y\n1,30,40,10,20.5\n2,,,,\n3,32,42,-2,22\n",
    "remarks": "label,x1,y1,x2,y2,note\ncar,10,20.5,40,60.5,good\ncar,,,,,hidden\ncar,-2,22,30,64,\n",
    "units": "w,h,x,y\npx,px,px,px\n30,40,10,20.5\n0,0,0,0\n32,42,-2,22\n",
    "named corners": "x1,y1,x2,y2\n10,20.5,40,60.5\n0,0,0,0\n-2,22,30,64\n",
    "named centres": "cx,cy,w,h\n25,40.5,30,40\n0,0,0,0\n14,43,32,42\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_boxes(tmp_path, form):
    path = write(tmp_path / "boxes.txt", FORMS[form])
    np.testing.assert_array_equal(read_boxes(path), BOXES)
    np.testing.assert_array_equal(read_results(path).boxes, BOXES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3,4\n\n1,2,3\n", "line 3: 3 numbers, but line 1 has 4"),
        ("1,2,3,4\n1,2,3,4\n1,2,3,4,5\n", "line 3: 5 numbers, but line 1 has 4"),
        ("1,2o,3,4\n1,2,3,4\n", "line 1: '2o' is not a number"),
        ("1,2,3,4\nlost\n", "line 2: 'lost' is not a number"),
        ("1,2,3,4\n1,2,inf,4\n", "line 2: 'inf' is not a number"),
        ("1,2,3,4\n1,,3,4\n", "line 2: part of the box is missing"),
        ("#REF!,2,3,4\n1,2,3,4\n", "line 1: '#REF!' is not a number"),
        ("1,2,3\n", "line 1: 3 numbers"),
        ("1,5 2,5 3,5 4,5\n", "line 1: '5 2' is not a number"),
        ("1,204;20;30;40\n", "line 1: the comma in '1,204'"),
        ("1,5,5,9,9\n2,5,5,9,9\n3,5,5,9,9\n", "line 1: "),
        ("frame,left,top,bw,bh\n5,1,1,4,4\n", "line 2: the columns frame,left,top,bw,bh do not make a box"),
        ("cx,cy,bw,bh\n5,5,4,4\n", "line 2: the columns cx,cy,bw,bh do not make a box"),
        ("frame,x,y,w,h\n2,5,5,9,9\n1,5,5,9,9\n", "line 3: the frame numbers are out of order"),
        ("x,y,w,h\n\n", "holds no rows"),
    ],
)
@pytest.mark.parametrize("read", [read_boxes, read_results])
def test_a_fault_names_the_file_and_line(tmp_path, read, text, message):
    with pytest.raises(UserError, match=rf"boxes\.txt,? {message}"):
        read(write(tmp_path / "boxes.txt", text))


def test_results_survive_a_round_trip(tmp_path):
    random = np.random.default_rng(0)
    for _ in range(20):
        rows = np.hstack([random_run(random, 30, absent=0.3)[1], random.random((30, 2))])
        write(tmp_path / "run.txt", "".join(result_line(row[:4], *row[4:]) for row in rows))
        results = read_results(tmp_path / "run.txt")
        np.testing.assert_allclose(np.c_[results.boxes, results.confidence, results.seconds], rows, atol=1e-5)


def test_damaged_text_is_read_or_refused_but_never_crashes(tmp_path):
    random, refused = np.random.default_rng(1), 0
    for _ in range(400):
        text = list(random.choice(list(FORMS.values())))
        for place in random.integers(len(text), size=2):
            text[place] = random.choice([*',;\t\n "#.-e9x', ""])
        try:
            boxes = read_results(write(tmp_path / "boxes.txt", "".join(text))).boxes
        except UserError:
            refused += 1
        else:
            assert (np.isnan(boxes).all(axis=1) | (boxes[:, 2:] > 0).all(axis=1)).all()
    assert 0 < refused < 400
