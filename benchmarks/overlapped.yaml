# incseg run benchmarks/overlapped.yaml --data VOC_FOLDER
scenarios: [15-5, 15-1]
protocol: overlapped
model: deeplabv2-resnet50
methods:
  fine-tuning: {method: ilt, loss: none}
  gentle-fine-tuning: {method: ilt, loss: none, lr: 1e-4}
  ilt:
  mib:
  plop:
  feature-replay:
  joint:
per_step: true
