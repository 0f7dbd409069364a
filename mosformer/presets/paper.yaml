# The real datasets. The defaults of `model` and `training` are the paper's settings.
training:
  initial_weights: hf:facebook/timesformer-base-finetuned-k400

# For E and the HMM, which are not in the paper and wait to be asked for.
tuned_encoder:
  name: vit_base_patch14_dinov2.lvd142m
  tuned_blocks: all
  tuning: {pictures_per_video: 4000, batch_size: 64, learning_rate: 1.0e-4}

variants:
  baseline:
    training: {epochs: 50}

table3:
  cases:
    - {dataset: bernbypass70, video: BBP02, start: 3100, end: 3130, erase: [P2, P3, P4, P5]}
    - {dataset: bernbypass70, video: BBP21, start: 3070, end: 3100, erase: [P5, P6, P7, P8]}
    - {dataset: bernbypass70, video: BBP29, start: 1330, end: 1360, erase: [P3, P4]}
    - {dataset: bernbypass70, video: BBP45, start: 1430, end: 1460, erase: [P4]}
