# Michieli and Zanuttigh's later steps.
output_weight: 1
feature_weight: 50
iterations_per_class: 1000
batch_size: 4
lr: 5e-5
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
seed: 12345
