# TPCIL's later steps. Unverified; the weight decay is that of the authors' code for ImageNet.
epochs: 90
batch_size: 100
lr: 0.01
decay: steps
milestones: [0.3333, 0.6666] # epochs 30 and 60
warmup: 0
nesterov: false
weight_decay: 1e-4
clip: 0
topology_weight: 15
