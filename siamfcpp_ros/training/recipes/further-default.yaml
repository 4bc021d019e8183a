# Trains every deep layer of `default` further, at a rate that keeps what it knows.
extends: default
pretrained: default
held_back: 0
learning_rate: 0.0007
backbone_rate: 0.4
stages:
  - {start: 0, frozen: 1, search_size: [255, 143, 255, 175]}
pairs: {markers: 0.35, switched: 0.14}
