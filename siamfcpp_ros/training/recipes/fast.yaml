# The architecture of `fast` and `open`, from ImageNet.
extends: default
architecture: mobilenet-id
search_size: 175
pretrained: timm/mobilenetv4_conv_small.e2400_r224_in1k
learning_rate: 0.004
backbone_rate: 0.3
stages:
  - {start: 0, frozen: 3, search_size: [127, 143, 127, 175]}
  - {start: 0.5, frozen: 2, search_size: [127, 175, 143, 175]}
