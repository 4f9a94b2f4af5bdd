# Every step of SSRE, as in the paper. The falls of the rate are those of PyCIL's version.
optimizer: adam
epochs: 100
batch_size: 128
lr: 1e-3
head_lr_factor: 1
decay: steps
milestones: [0.45, 0.9]
warmup: 0
weight_decay: 5e-4
clip: 0
