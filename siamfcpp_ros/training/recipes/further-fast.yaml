# Trains every deep layer of `fast` further, at a rate that keeps what it knows.
extends: fast
pretrained: fast
held_back: 0
learning_rate: 0.0007
backbone_rate: 0.6
stages:
  - {start: 0, frozen: 2, search_size: [175, 127, 175]}
pairs: {markers: 0.35, switched: 0.14}
