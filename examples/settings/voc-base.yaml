# Michieli and Zanuttigh's first step, and their joint model. The background counts as a class.
output_stride: 8
iterations_per_class: 1000
batch_size: 4
lr: 1e-4
final_lr: 1e-6
head_lr_factor: 1
warmup: 0
weight_decay: 1e-4
clip: 0
batchnorm: frozen
crop: 321
scale_min: 0.5
scale_max: 1.5
loss_stride: 1
rare_class_boost: 0
seed: 12345
