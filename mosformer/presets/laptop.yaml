# The real datasets without a GPU: E on an image encoder with a tuned top, and small MoSFormers on the frozen one.
frame_size: 168

variants:
  baseline: {title: No memory}
  S: {enabled: false}
  L: {enabled: false}
  M: {title: M}
  M*: {title: M*}
  M+: {enabled: true}
  E: {enabled: true}
  E-offline: {enabled: true}

model:
  window: {size: 168}
  encoder: {name: vit_small_patch14_dinov2, weights: "hf:facebook/dinov2-small"}
  backbone: {width: 32, depth: 1, heads: 2, mlp_ratio: 2}
  memory_depth: 1
  dropout: 0.1

training:
  epochs: 6
  batch_size: 64
  sample_every: 4
  learning_rate: 2.0e-3
  warmup_epochs: 1
  augmentation: {mixup_alpha: 0, cutmix_alpha: 0}

compute: {gpus: 0, threads: 1, memory_mb: 2000, micro_batch: 64}
