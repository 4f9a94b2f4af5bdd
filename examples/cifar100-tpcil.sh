#!/usr/bin/env bash
# TPCIL (Tao et al., ECCV 2020) on CIFAR-100: 50 classes, then 5 or 10 steps, with 20 exemplars a class.
default_out=cifar100-tpcil model=resnet32 base_settings=tpcil-base step_settings=tpcil-steps
. "$(dirname "$0")/classification.sh"

echo "Ours (published). These published figures and the schedule were not checked against the paper."
row TPCIL tpcil 50-10 "65.34, unverified"
row TPCIL tpcil 50-5  "63.58, unverified"
row TPCIL tpcil 50-2  ""
