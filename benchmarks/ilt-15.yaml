# incseg run benchmarks/ilt-15.yaml --data VOC_FOLDER
scenarios: [15-5, 15-1]
protocol: sequential
model: deeplabv2-resnet50
methods:
  fine-tuning: {method: ilt, loss: none}
  gentle-fine-tuning: {method: ilt, loss: none, lr: 1e-4}
  out-kd: {method: ilt, loss: out-kd}
  frozen-out-kd: {method: ilt, loss: out-kd, freeze_encoder: true}
  feat-kd: {method: ilt, loss: feat-kd}
  joint:
figures: [old, new, all, mpa, mca]
per_step: true
