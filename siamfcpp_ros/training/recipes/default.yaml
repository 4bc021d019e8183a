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
  - {start: 0, frozen: 5, search_size: [143, 191]}
  - {start: 0.15, frozen: 1, search_size: [143, 191, 143, 255]}
shares:
  {davis2016: 8, mot15: 2, duts_tr: 19, voc2007: 20, coco2017: 30, hit_uav: 3, nwpu_vhr10: 5, visdrone_det: 5,
   aerial_cars: 4, halmstad_drone: 3}
category_weights:
  {person: 2, pedestrian: 8, car: 4, vehicle: 5, ship: 3, boat: 4, truck: 2, bus: 2, bicycle: 2, motorbike: 2,
   motorcycle: 2, bird: 2}
pairs:
  negative: 0.22
  max_gap: 60
  scale_jitter: 0.65
  shift: 0.3
  template_jitter: 0.03
  deformation: 1
  photometric: true
  contorted: 0.25
  parts: 0.1
  box_styles: 0.5
  pasted: 0.6
  neighbours: 0.75
  same_scene: 0.5
  shadows: 0.35
  occluded: 0.22
  markers: 0.2
  switched: 0.07
