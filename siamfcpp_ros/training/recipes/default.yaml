# The architecture of `default`, from ImageNet, for little data and a CPU. docs/training.md explains the other keys.
architecture: efficientnet-id
pretrained: timm/efficientnet_lite0.ra_in1k
total_pairs: 3000000
batch_size: 24

# The loss is the paper's: focal loss on the score, cross entropy on the quality, and -log IoU on the box. With identity
# vectors, a contrastive loss makes the template's vector pick out the target's.
mismatched: 0.09  # extra negatives for each pair, from its template and another's search
quality: iou  # the quality's target: iou, or pss (nearness to the box's centre)
positive_core: 0.75  # the middle share of the box whose cells are positive

optimizer: muon
learning_rate: 0.003
backbone_rate: 0.25  # the backbone's share of the rate
weight_decay: 0.03
warm_up: 0.01  # the share of the run in which the rate rises; a cosine follows
averaging: 0.998  # the memory of the weights' running mean, which is what is exported
# From each start (0 to 1): how many of the backbone's stages are frozen, and a search size or a list to take in turn.
stages:
  - {start: 0, frozen: 5, search_size: [143, 191]}
  - {start: 0.15, frozen: 1, search_size: [143, 191, 143, 255]}

# How often a data set, by its folder's name, or a class is drawn; 1 if it is not listed.
shares:
  {davis2016: 8, mot15: 2, duts_tr: 19, voc2007: 20, coco2017: 30, hit_uav: 3, nwpu_vhr10: 5, visdrone_det: 5,
   aerial_cars: 4, halmstad_drone: 3}
category_weights:
  {person: 2, pedestrian: 8, car: 4, vehicle: 5, ship: 3, boat: 4, truck: 2, bus: 2, bicycle: 2, motorbike: 2,
   motorcycle: 2, bird: 2}

# A key that is left out here has the paper's value.
pairs:
  negative: 0.22  # the share of pairs without the target
  max_gap: 60  # the most frames between template and search
  scale_jitter: 0.65  # the search is up to 1 + this times too large or small
  shift: 0.3  # and off centre by up to this share of its side
  template_jitter: 0.03  # the deviation of the template's box
  deformation: 1  # the strength of rotation, stretch, flips and bends
  photometric: true  # changes of colour, light, blur, resolution and compression
  # The rest are shares.
  pasted: 0.6  # of outlined objects, those that are put on other backgrounds
  contorted: 0.25  # of those, the ones that change shape drastically
  parts: 0.1  # of large objects, those of which only a part is the target
  box_styles: 0.5  # both boxes are tighter or looser than the object
  neighbours: 0.75  # distractors touch the target
  same_scene: 0.5  # of neighbours and negatives, those from the target's own image
  shadows: 0.35  # the objects cast shadows
  occluded: 0.22  # something is in front of the target
  markers: 0.2  # a crosshair, brackets, a ring or text is burnt in
  switched: 0.07  # the views differ as a whole, in polarity, colour, exposure, noise or compression
