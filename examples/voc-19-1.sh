#!/usr/bin/env bash
# Table 1 of Michieli and Zanuttigh (2019): tvmonitor is added to 19 classes.
. "$(dirname "$0")/voc.sh"

echo "Table 1, 19-1: ours (published). The weights behind the published L' + L'' row are unverified."
base 19-1 "$(full_or_smoke 19-1 5-1)"
row "Fine-tuning" 19-1/fine-tuning   1 "67.3 20.1 65.1 90.7 76.5" --loss none
row "L'"          19-1/out-kd        1 "70.0 35.3 68.4 92.5 79.5" --loss out-kd
row "E_F"         19-1/frozen        1 "71.9 43.3 70.5 93.2 81.4" --loss none --freeze-encoder
row "E_F + L'"    19-1/frozen-out-kd 1 "72.5 51.4 71.5 93.4 82.5" --loss out-kd --freeze-encoder
row "L''"         19-1/feat-kd       1 "72.6 50.6 71.6 93.4 83.4" --loss feat-kd
row "L' + L''"    19-1/both          1 "72.8 49.9 71.7 93.5 83.4" --loss both
compare "Step-0 model" "$out/19-1/m0.json" miou=73.4 mpa=93.9 mca=84.3
joint_row
