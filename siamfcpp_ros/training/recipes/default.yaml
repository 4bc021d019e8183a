# The architecture of `default`, from ImageNet, for little data and a CPU. docs/training.md explains each setting.
architecture: efficientnet-id
pretrained: timm/efficientnet_lite0.ra_in1k
total_pairs: 3000000
batch_size: 24
mismatched: 0.09
quality: iou
positive_core: 0.75
optimizer: muon
learning_rate: 0.003
backbone_rate: 0.25
weight_decay: 0.03
warm_up: 0.01
averaging: 0.998
stages:
  - {start: 0, frozen: 5, search_size: 191}
  - {start: 0.15, frozen: 3, search_size: 191}
shares: {davis2016: 16, mot15: 3, duts_tr: 28, voc2007: 15, coco2017: 27, hit_uav: 3, nwpu_vhr10: 7, rsod: 1}
category_weights: {person: 1.5, car: 3, vehicle: 5, ship: 3, boat: 3, truck: 2, bus: 2, bicycle: 2, motorbike: 2}
pairs:
  negative: 0.16
  max_gap: 60
  scale_jitter: 0.65
  shift: 0.3
  template_jitter: 0.03
  deformation: 1
  photometric: true
  contorted: 0.3
  parts: 0.12
  box_styles: 0.5
  pasted: 0.75
  neighbours: 0.7
  same_scene: 0.5
  shadows: 0.35
  occluded: 0.2
