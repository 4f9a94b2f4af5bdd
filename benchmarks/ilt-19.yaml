# incseg run benchmarks/ilt-19.yaml --data VOC_FOLDER
scenarios: 19-1
protocol: sequential
model: deeplabv2-resnet50
methods:
  fine-tuning: {method: ilt, loss: none}
  gentle-fine-tuning: {method: ilt, loss: none, lr: 1e-4}
  out-kd: {method: ilt, loss: out-kd}
  frozen: {method: ilt, loss: none, freeze_encoder: true}
  frozen-out-kd: {method: ilt, loss: out-kd, freeze_encoder: true}
  feat-kd: {method: ilt, loss: feat-kd}
  both: {method: ilt, loss: both}
  feature-replay:
  joint:
figures: [old, new, all, mpa, mca]
