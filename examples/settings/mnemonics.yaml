# Every step of LUCIR and Mnemonics, as in their authors' code.
epochs: 160
batch_size: 128
lr: 0.1
decay: steps
milestones: [0.5, 0.75] # epochs 80 and 120
warmup: 0
nesterov: false
weight_decay: 5e-4
clip: 0
