# The field's usual comparison, at incseg's default schedules: incseg run examples/voc-overlapped.yaml --data VOC2012
scenarios: [15-5, 15-1]
protocol: overlapped
model: deeplabv3-resnet101
seeds: [0, 1, 2]
methods:
  fine-tuning: {method: ilt, loss: none}
  ilt:
  mib:
  plop:
  feature-replay:
  joint:
per_step: true
