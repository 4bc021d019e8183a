# SiamFC++ AlexNet as in the paper: 50 epochs of 600,000 pairs, 5 of them warm-up, conv1 to conv3 frozen.
# No hub has ImageNet weights for this AlexNet variant, so give them with --pretrained (docs/training.md).
architecture: alexnet
total_pairs: 30000000
batch_size: 32
quality: pss
optimizer: sgd
learning_rate: 0.002
warm_up: 0.1
stages:
  - {start: 0, frozen: 3}
tracking: {penalty_k: 0.054, window_influence: 0.232, size_rate: 0.525}
