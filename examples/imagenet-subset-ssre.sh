#!/usr/bin/env bash
# SSRE (Zhu et al., CVPR 2022) on ImageNet-Subset: 50 classes, then 10 steps. DATA has train/CLASS/ and val/CLASS/.
default_out=imagenet-subset-ssre model=resnet18 base_settings=ssre step_settings=ssre
. "$(dirname "$0")/classification.sh"

echo "Ours (published). The schedule is the paper's for CIFAR-100; that it serves ImageNet too is unverified."
row SSRE ssre 50-5 67.69
