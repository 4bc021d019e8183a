# SiamFC++ GoogLeNet as in the paper: 20 epochs of 300,000 pairs, 5 of them warm-up.
# Stages 3 and 4 are unfrozen at the tenth epoch, at a tenth of the learning rate.
architecture: googlenet
pretrained: timm/inception_v3.tv_in1k
total_pairs: 6000000
batch_size: 32
quality: pss
optimizer: sgd
learning_rate: 0.02
backbone_rate: 0.1
warm_up: 0.25
stages:
  - {start: 0, frozen: 4}
  - {start: 0.5, frozen: 2}
tracking: {penalty_k: 0.073, window_influence: 0.241, size_rate: 0.522}
