#!/usr/bin/env bash
# Tables 3 and 4 of Michieli and Zanuttigh (2019): five classes are added to 15, one at a time.
. "$(dirname "$0")/voc.sh"
steps=$(full_or_smoke 5 2)

echo "Table 3, 15-1: ours (published). The distillation weights behind the published rows are unverified."
base 15-1 "$(full_or_smoke 15-1 4-1)"
row "Fine-tuning" 15-1/fine-tuning   "$steps" "47.8 33.0 44.2 86.1 55.7" --loss none
row "L'"          15-1/out-kd        "$steps" "57.4 34.9 52.0 88.6 63.2" --loss out-kd
row "E_F + L'"    15-1/frozen-out-kd "$steps" "70.5 44.2 64.3 91.3 75.2" --loss out-kd --freeze-encoder
row "L''"         15-1/feat-kd       "$steps" "65.9 45.4 61.0 90.4 71.0" --loss feat-kd
compare "Step-0 model" "$out/15-1/m0.json" miou=75.5 mpa=94.6 mca=86.4
joint_row

# each_step TITLE FOLDER MIOU/MPA/MCA...
each_step() {
  local published=("${@:3}") step miou mpa mca
  for step in $(seq "$steps"); do
    IFS=/ read -r miou mpa mca <<< "${published[step - 1]}"
    compare "$1, step $step" "$out/15-1/$2/m$step.json" miou="$miou" mpa="$mpa" mca="$mca"
  done
}

echo "Table 4, 15-1 after each step: ours (published)."
each_step "Fine-tuning" fine-tuning   71.2/93.7/82.5 53.8/90.0/61.8 57.7/87.7/68.7 39.3/85.9/47.4 44.2/86.1/55.7
each_step "L'"          out-kd        72.4/94.2/83.0 68.1/93.4/78.5 63.3/90.8/74.5 54.1/89.2/64.3 52.0/88.6/63.2
each_step "E_F + L'"    frozen-out-kd 72.5/94.1/83.5 68.4/93.3/79.5 66.5/91.5/79.4 61.3/90.6/72.5 64.3/91.3/75.2
each_step "L''"         feat-kd       72.2/93.9/84.3 60.0/91.6/69.4 65.5/90.7/76.8 52.1/89.0/60.6 61.0/90.4/71.0
