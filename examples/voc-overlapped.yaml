# The field's usual comparison, at incseg's default schedules: incseg run examples/voc-overlapped.yaml --data VOC2012
scenarios: [15-5, 15-1]
protocol: overlapped
model: deeplabv3-resnet101
seeds: [0, 1, 2]
methods:
  fine-tuning: {method: ilt, loss: none}
  ilt:
  mib:
  plop: {pod_logits_weight: 5e-4}  # the authors' for all of VOC, whose steps are long
  feature-replay:
  joint:
per_step: true
