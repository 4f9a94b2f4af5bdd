#!/usr/bin/env bash
# Table 2 of Michieli and Zanuttigh (2019): five classes are added to 15, at once.
. "$(dirname "$0")/voc.sh"

echo "Table 2, 15-5: ours (published). The distillation weights behind the published rows are unverified."
base 15-5 "$(full_or_smoke 15-5 4-2)"
row "Fine-tuning" 15-5/fine-tuning   1 "60.6 38.7 55.4 88.4 70.6" --loss none
row "L'"          15-5/out-kd        1 "71.0 49.0 65.7 91.6 78.0" --loss out-kd
row "E_F + L'"    15-5/frozen-out-kd 1 "70.0 45.8 64.2 91.5 76.1" --loss out-kd --freeze-encoder
row "L''"         15-5/feat-kd       1 "65.6 43.9 60.5 90.0 74.9" --loss feat-kd
compare "Step-0 model" "$out/15-5/m0.json" miou=75.5 mpa=94.6 mca=86.4
joint_row
