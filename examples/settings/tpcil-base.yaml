# TPCIL's first step. Unverified; the weight decay is that of the authors' code for ImageNet.
epochs: 120
batch_size: 100
lr: 0.1
decay: steps
milestones: [0.5, 0.8333] # epochs 60 and 100
warmup: 0
nesterov: false
weight_decay: 1e-4
