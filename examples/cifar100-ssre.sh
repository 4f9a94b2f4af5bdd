#!/usr/bin/env bash
# SSRE (Zhu et al., CVPR 2022) on CIFAR-100, its tables 3 and 4: 50 + 5×10, 50 + 10×5 and 40 + 20×3. No stored images.
default_out=cifar100-ssre model=resnet18 base_settings=ssre step_settings=ssre
. "$(dirname "$0")/classification.sh"

echo "Ours (published)."
row SSRE ssre 50-10 65.88 18.37
row SSRE ssre 50-5  65.04 19.48
row SSRE ssre 40-3  61.70 19.00
