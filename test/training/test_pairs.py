import numpy as np
from training_support import write_indexed

from siamfcpp_ros.datasets.objects import find_datasets
from siamfcpp_ros.training import photometry
from siamfcpp_ros.training.markers import Marker
from siamfcpp_ros.training.pairs import PairMaker
from siamfcpp_ros.training.recipe import PairSettings
from siamfcpp_ros.training.sampler import Sampler


def test_a_marker_is_the_same_wherever_it_is_burnt_in():
    rng, view = np.random.default_rng(0), np.full((400, 400, 3), (60, 90, 200), np.uint8)
    for marker in (Marker.random(rng) for _ in range(40)):
        here, there = (marker.burnt_into(view, np.array(place)).astype(int) for place in ((200, 200), (210, 195)))
        assert (here != view).any()
        assert np.abs(here - np.roll(there, (5, -10), (0, 1)))[30:-30, 30:-30].mean() < 0.1


def test_markers_change_the_views_and_not_the_label(tmp_path):
    sampler = Sampler(find_datasets([write_indexed(tmp_path / "tiles")]), {}, {})
    marked, clean = (
        [PairMaker(sampler, PairSettings(markers=share), 175, [seed]).make() for seed in range(30)] for share in (1, 0)
    )
    np.testing.assert_array_equal([each.box for each in marked], [each.box for each in clean])
    both = [
        (a.template != b.template).any() and (a.search != b.search).any() for a, b in zip(marked, clean, strict=True)
    ]
    assert np.mean(both) > 0.6


def test_a_switch_makes_equal_views_differ_and_some_are_inverted():
    rng = np.random.default_rng(0)
    view = rng.integers(256, size=(40, 40, 3), dtype=np.uint8)
    pairs = [photometry.switched([view, view], rng) for _ in range(30)]
    assert all(np.abs(a.astype(int) - b).mean() > 2 for a, b in pairs)
    assert any((a == 255 - b).all() for a, b in pairs)
