import numpy as np
import pytest
from benchmark_support import random_run, write, write_rows

from siamfcpp_ros import UserError
from siamfcpp_ros.datasets.boxfiles import read_boxes, read_results, result_line, row_boxes
from siamfcpp_ros.datasets.tables import read_table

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
    "separators in remarks": "x,y,w,h,note\n10,20.5,30,40,a;b\n0,0,0,0,c\td\n-2,22,32,42,\n",
    "units": "w,h,x,y\npx,px,px,px\n30,40,10,20.5\n0,0,0,0\n32,42,-2,22\n",
    "named corners": "x1,y1,x2,y2\n10,20.5,40,60.5\n0,0,0,0\n-2,22,30,64\n",
    "corners by other names": "min_x,min_y,max_x,max_y\n10,20.5,40,60.5\n0,0,0,0\n-2,22,30,64\n",
    "corners, y first": "top,left,bottom,right\n20.5,10,60.5,40\n0,0,0,0\n22,-2,64,30\n",
    "corners in words": "Top left X;Top left Y;BottomRightX;BottomRightY\n10;20.5;40;60.5\n0;0;0;0\n-2;22;30;64\n",
    "corners in a comment": "# format: x0 y0 x1 y1\n10,20.5,40,60.5\n0,0,0,0\n-2,22,30,64\n",
    "centre in brackets": "x (centre),y (centre),w,h\n25,40.5,30,40\n0,0,0,0\n14,43,32,42\n",
    "Detection2D": "bbox.center.x,bbox.center.y,bbox.size_x,bbox.size_y\n25,40.5,30,40\nnan\n14,43,32,42\n",
    "described twice": "x,y,w,h,cx,cy\n10,20.5,30,40,25,40.5\n0,0,0,0,0,0\n-2,22,32,42,14,43\n",
    "a flag for absence": "x,y,w,h,visible\n10,20.5,30,40,True\n5,5,5,5,False\n-2,22,32,42,True\n",
    "title of four words": "Flight over the lake\n" + CLEAN,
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
        ("frame,u,v,w,h\n5,1,1,4,4\n", "line 2: the columns frame,u,v,w,h do not make a box"),
        ("a,b,c,d\n5,5,4,4\n", "line 2: the columns a,b,c,d do not make a box"),
        ("# u0 v0 u1 v1\n5,5,9,9\n", "line 2: the columns u0,v0,u1,v1 do not make a box"),
        ("links oben rechts unten\n5 5 9 9\n", "line 2: the columns links,oben,rechts,unten do not"),
        ("x,y,r,b\n5,5,9,9\n", "line 2: the columns x,y,r,b do not"),
        ("x (%),y (%),w (%),h (%)\n5,5,9,9\n", "line 2: the columns .* do not make a box in pixels"),
        ("x,y,w,h\n%,%,%,%\n5,5,9,9\n", "line 2: %,%,%,% is neither"),
        ("x1,y1,x2,y2\n5,5,9,9,1,0\n", "line 2: 6 numbers under the 4 names"),
        ("x1,y1,x2,y2\n50,50,9,9\n", "line 2: the second corner is above or left"),
        ("gt_x,gt_y,gt_w,gt_h,x,y,w,h\n5,5,9,9,6,6,9,9\n", "line 2: .* give x twice"),
        ("width,height,xmin,ymin,xmax,ymax\n640,480,5,5,9,9\n", "line 2: .* two different boxes"),
        ("cx,cy,w,h,angle\n50,50,9,9,0.5\n", "line 2: the box is rotated"),
        ("Each row has the box centre\nx,y,w,h\n5,5,9,9\n", "line 3: the title says 'box centre'"),
        ("# xyxy\n5,5,9,9\n", "line 2: the title says 'xyxy'"),
        ("0.5,0.4,0.1,0.2\n", "line 1: .* look normalised"),
        ("cx,cy,w,h\n0.5,0.4,0.1,0.2\n", "line 2: .* look normalised"),
        ("2 0.5 0.4 0.1 0.2\n", "line 1: (5 numbers|.* look normalised)"),
        ("100,50,50,9,9\n105,51,50,9,9\n", "line 1: (5 numbers|the fifth column may be)"),
        ("0.9,50,50,9,9\n0.8,51,50,9,9\n", "line 1: (5 numbers|the fifth column may be)"),
        ("1,1,50,50,9,9\n2,1,51,50,9,9\n3,1,52,50,9,9\n", "line 1: (6 numbers|the rows begin like MOT)"),
        ("1,1,50,50,9,9,1,1\n" * 2, "line 1: these 8 numbers are not the corners"),
        ("frame,x,y,w,h\n2,5,5,9,9\n1,5,5,9,9\n", "line 3: the frame numbers are out of order"),
        ("x,y,w,h\n\n", "holds no rows"),
    ],
)
@pytest.mark.parametrize("read", [read_boxes, read_results])
def test_a_fault_names_the_file_and_line(tmp_path, read, text, message):
    with pytest.raises(UserError, match=rf"boxes\.txt,? {message}"):
        read(write(tmp_path / "boxes.txt", text))


def test_unnamed_corners_are_told_from_sizes_by_their_motion(tmp_path):
    random = np.random.default_rng(0)
    for _ in range(50):
        start = random.uniform(0, 60, 2) + np.linspace(0, random.uniform(20, 60, 2), 40)
        size = random.uniform(10, 300, 2) + random.normal(0, 1, (40, 2))
        sizes = write_rows(tmp_path / "sizes.txt", np.hstack([start, size]))
        np.testing.assert_allclose(row_boxes(read_table(sizes)), np.hstack([start, size]))
        with pytest.raises(UserError, match="as a second corner would"):
            row_boxes(read_table(write_rows(tmp_path / "corners.txt", np.hstack([start, start + size]))))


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
