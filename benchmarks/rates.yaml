# The search behind the rivals' learning rates in mosformer/presets/small-rivals.yaml. `make tools-tuning` runs it.
preset: tools
experiment: rates
use_variants: [TeCNO, MTMS-TCN, Trans-SVNet, TMRNet, TeSTra, LoViT, SKiT]
datasets:
  cholec80:
    splits: {train: video01..video30, val: video31..video40, test: video41..video80}
variants:
  TeCNO: {grid: {training.learning_rate: [1.0e-3, 3.0e-3, 9.0e-3]}}
  MTMS-TCN: {grid: &three {training.learning_rate: [7.0e-4, 2.0e-3, 6.0e-3]}}
  TeSTra: {grid: *three}
  LoViT: {grid: *three}
  SKiT: {grid: *three}
  # The rates of these two methods' stages move together.
  Trans-SVNet:
    grid:
      training:
        - {learning_rate: 1.0e-3, tcn: {learning_rate: 1.0e-3}}
        - {learning_rate: 3.0e-3, tcn: {learning_rate: 3.0e-3}}
        - {learning_rate: 9.0e-3, tcn: {learning_rate: 9.0e-3}}
  TMRNet:
    grid:
      training:
        - {learning_rate: 1.7e-4, pretrained_rate: 1.7e-5, bank: {learning_rate: 1.7e-4}}
        - {learning_rate: 5.0e-4, pretrained_rate: 5.0e-5, bank: {learning_rate: 5.0e-4}}
        - {learning_rate: 1.5e-3, pretrained_rate: 1.5e-4, bank: {learning_rate: 1.5e-3}}
