import torch

from siamfcpp_ros.network.palette import STEP, Palette

GRASS, RED, BLUE = (40, 140, 60), (30, 30, 200), (200, 60, 30)


def picture(side, *patches):
    image = torch.tensor(GRASS, dtype=torch.float32).view(1, 3, 1, 1).repeat(1, 1, side, side)
    for colour, left, top, right, bottom in patches:
        image[:, :, top:bottom, left:right] = torch.tensor(colour).view(3, 1, 1)
    return image


def test_only_the_targets_colour_gets_votes_and_they_land_where_it_is():
    palette, mask = Palette(), torch.zeros(1, 1, 127, 127)
    mask[:, :, 32:96, 32:96] = 255
    weights = palette.weights(torch.cat([picture(127, (RED, 32, 32, 96, 96)), mask], dim=1))
    search = picture(191, (RED, 20, 100, 60, 128), (BLUE, 120, 20, 160, 60))
    telling = torch.nn.functional.pixel_shuffle(palette.votes(palette.colours(search, STEP), weights), STEP)[0, 0]
    expected = torch.zeros(48, 48, dtype=torch.bool)
    expected[100 // STEP : 128 // STEP, 20 // STEP : 60 // STEP] = True
    assert torch.equal(telling > 1, expected)
    assert telling[0, 0] < -1 < telling[10, 35]
