# The value of each setting that adds nothing to a folder's name. It is also the value that a stored model has for a
# setting that its file does not mention. A class inherits the entries of its base classes.
#
# Never change a value here. To change a default, edit its class alone. To add a setting, list it here with the value
# that gives the behaviour from before it existed. A setting that is not listed is always a part of the name.
# For a group of settings, the value lists what differs from the entries of that group's own class.

config.dataset.Dataset:
  title: ''
  only_if_named: false
  in_table1: false
  in_table2: false
  source: []
  downloads: []
  licence: ''
  where_to_get: ''
  synthetic: null
  protocol: pooled
  video_file: '{video}.mp4'
  parts: {}
  features_file: null
  features: {}
  cut_margin: false
  frame_offset: 0.0
  frames_every: 1
  eye: null
  colours: null
  default_colours: players
  untagged_hd_colour: bt601
  extract_again: []
  steps: null
  tracks: {}
  corrections: null
  length_tolerance: 0.05
  random_splits: null
  splits: null
  split_files: null
  folds: []
  reviewed: {}
  trains_on_all: false
  subset: null

config.dataset.Download:
  holds: [videos, labels]
  size: null
  sha256: null
  about_gb: null
  file: null

config.dataset.FeatureFormat:
  rate: null
  first_frame: null
  channels_first: false
  key: null
  columns: []
  shown_as: features

config.dataset.FrameSettings:
  size: 250
  cut_margin: false
  offset: 0.0
  eye: null
  untagged_hd_colour: bt601
  ignores_colour_tag: false
  every: 1

config.dataset.Synthetic:
  seconds_per_phase: 20
  seed: 0

config.description.ModelDescription:
  method: mosformer
  steps: []
  tracks: {}
  frames: {}
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
  features: null
  earlier: null
  channels: null

config.labels.LabelFormat:
  unit: null
  segment_unit: null
  thousands: null
  fps: null
  first_frame: 0
  first_phase: auto
  ends: null
  round_down: false
  overlaps: refuse
  not_phases: []
  columns: {}
  sheet: null
  key: null
  tier: null
  change_points: null
  reader: null

config.method.BaseNetworkSettings:
  encoder: null

config.method.EncoderSettings:
  weights: null
  part: null
  mean: null
  std: null
  tuned_blocks: null
  tuning: null

config.method.NetworkSettings:
  size: 224

config.method.StageSettings:
  initial_weights: null
  initial_weights_part: null
  epochs: 10
  batch_size: 1
  validate_every: 1
  keep_epoch: best_val
  patience: null
  min_epochs: 1

config.model.BackboneSettings:
  build: null
  options: {}
  form: hta
  patch_size: 16
  width: 768
  depth: 12
  heads: 12
  mlp_ratio: 4.0
  drop_path: 0.1

config.model.HistorySettings:
  enabled: true
  step: 30
  present_from: first_step

config.model.ImpressionSettings:
  enabled: true
  offsets: [64, 128, 192, 256, 320, 384, 448, 512]

config.model.ModelSettings:
  window: {}
  backbone: {}
  history: {}
  impressions: {}
  memory_depth: 2
  dropout: 0.5

config.model.WindowSettings:
  frames: 16
  stride: 4
  size: 224

config.reports.Table3Settings:
  cases: []
  found: 4
  seconds: 30

config.splits.RandomSplits:
  videos: []
  val: 0.0
  test: 0.25
  k_fold: null
  seed: 0

config.splits.UsedSplits:
  val: []
  test: []

config.model.AugmentationSettings:
  rand_augment: rand-m7-n4-mstd0.5-inc1
  min_crop_area: 0.7
  flip: 0.5
  erase: 0.25
  mixup_alpha: 0.8
  cutmix_alpha: 1.0
  history_flips: 0.0
  distraction: 0.0

config.model.TrainingSettings:
  epochs: 30
  batch_size: 24
  sample_every: 1
  learning_rate: 0.0005
  final_learning_rate: 1.0e-06
  warmup_epochs: 5.0
  weight_decay: 0.05
  layer_decay: 0.75
  label_smoothing: 0.1
  augmentation: {}

methods.common.PlateauTraining:
  initial_weights: 'hf:timm/resnet50.tv_in1k'
  sample_every: 1
  learning_rate: 0.0005
  pretrained_rate: 5.0e-05
  weight_decay: 0.0005
  plateau_patience: 10

methods.common.StackSettings:
  spare_outputs: 0
  width: 32
  layers: 8
  stacks: 2
  dropout: 0.5

methods.common.TrunkSettings:
  trunk: resnet50

methods.evidence.HMMSettings:
  evidence: auto
  members: 5
  exponents: [0.01, 0.03, 0.1, 0.3]
  plain_exponent: 0

methods.evidence.HMMTraining:
  epochs: 6
  batch_size: 256
  keep_epoch: last
  steps_per_epoch: 100
  learning_rate: 0.05
  weight_decay: 0
  label_smoothing: 0
  class_weights: balanced
  stretched_copies: 0
  stretch: 0.4
  classifier_penalty: 0.2
  fewest_videos: 2

methods.evidence.MemorySettings:
  exponents: [1]
  horizons: [2, 8, 32, 128, 512]
  width: 64
  dropout: 0.3

methods.evidence.MemoryTraining:
  learning_rate: 0.01
  weight_decay: 0.05
  label_smoothing: 0.03
  class_weights: equal
  stretched_copies: 25

methods.evidence.OfflineSettings:
  exponents: [0.3]

methods.lovit.FusionSettings:
  width: 512
  heads: 8
  encoder_layers: 2
  decoder_layers: 2

methods.lovit.GlobalSettings:
  width: 8
  heads: 1

methods.lovit.HeadSettings:
  decoder_layers: 1

methods.lovit.HistorySettings:
  rows: 3000
  stride: 1
  clip: 100
  local: {}
  dropout: 0.1

methods.lovit.HistoryTraining:
  epochs: 50
  trunk: {}

methods.lovit.LoViTSettings:
  long_clip: 500
  long: {}
  overall: {}
  head: {}

methods.lovit.LongSettings:
  width: 64
  heads: 4

methods.lovit.ViTSettings:
  trunk: vit_base_patch16_224
  trunk_frames: 30
  trunk_head: {}

methods.lovit.ViTTraining:
  initial_weights: 'hf:timm/vit_base_patch16_224.orig_in21k_ft_in1k'
  epochs: 35
  validate_every: 35
  keep_epoch: last

methods.lovit.WarmCosineTraining:
  batch_size: 8
  sample_every: 1
  optimiser: sgd
  learning_rate: 0.0003
  warmup_epochs: 5
  weight_decay: 1.0e-05

methods.mtms_tcn.MTMSSettings:
  width: 64
  layers: 10
  stacks: 2

methods.mtms_tcn.MTMSTraining:
  epochs: 200
  learning_rate: 0.0003
  class_weights: balanced
  smoothing: 0.15
  trunk: {}

methods.mtms_tcn.MultiTaskTrunkSettings:
  spare_outputs: 0

methods.mtms_tcn.TrunkTraining:
  initial_weights: 'hf:timm/resnet50.tv_in1k'
  epochs: 30
  batch_size: 64
  sample_every: 1
  learning_rate: 1.0e-05
  weight_decay: 0.0005
  class_weights: balanced

methods.skit.SKiTSettings:
  keys: 64

methods.stages.Training:
  leaves_out: null

methods.tecno.TeCNOTraining:
  epochs: 16
  patience: 3
  min_epochs: 12
  learning_rate: 7.0e-05
  class_weights: balanced
  softmax_twice: false
  trunk: {}

methods.tecno.TrunkTraining:
  initial_weights: 'hf:timm/resnet50.tv_in1k'
  epochs: 15
  batch_size: 80
  patience: 3
  min_epochs: 6
  sample_every: 1
  learning_rate: 0.0005
  class_weights: balanced
  warp: 0.7

methods.testra.TeSTraSettings:
  width: 1024
  heads: 16
  feed_forward: 1024
  dropout: 0.2
  queries: [16, 32]
  layers: [1, 2, 2]
  work_seconds: 32
  long_slots: 512
  long_stride: 4
  decay: null

methods.testra.TeSTraTraining:
  epochs: 25
  batch_size: 16
  learning_rate: 7.0e-05
  warmup_epochs: 10
  weight_decay: 5.0e-05
  trunk: {}

methods.tmrnet.BankSettings:
  width: 512
  clip: 10

methods.tmrnet.BankTraining:
  epochs: 25
  batch_size: 40

methods.tmrnet.TMRNetSettings:
  slots: 30

methods.tmrnet.TMRNetTraining:
  initial_weights: null
  learning_rate: 5.0e-07
  pretrained_rate: 5.0e-08
  bank: {}

methods.trans_svnet.TCNTraining:
  epochs: 8
  learning_rate: 0.0005
  class_weights: balanced
  trunk: {}

methods.trans_svnet.TransSVNetSettings:
  heads: 8
  window: 30

methods.trans_svnet.TransSVNetTraining:
  epochs: 25
  learning_rate: 0.001
  tcn: {}

methods.trans_svnet.TrunkTraining:
  epochs: 20
  batch_size: 100

runs.comparison.Panel:
  shown_as: ''
  official_split: false

runs.comparison.Row:
  description: ''
  is_ours: false
  origin: trained
  true_history: false
  trained_on: ''
  is_offline: false
  on_top_of: ''
  chosen_on_test: false
  departures: []
  is_users_own: false
  is_tuned: false
  training_videos: null
  curve: ''
  notes: []

runs.comparison.Run:
  seed: 0
  fold: 0
  earlier: []
  steps: []
  labels: ''
  predictions: ''
