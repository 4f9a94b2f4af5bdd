#!/bin/sh
# The five commands on generated scenes. Usage: demo.sh FOLDER
set -eu
mkdir -p "$1"
cd "$1"

step() {
  printf '\n$ %s\n' "$*"
  "$@"
}

step python -m incseg.data.scenes scenes
step incseg split scenes --scenario 5-1 --protocol disjoint --force
step incseg train-base --split split.json --model tiny --force

printf '\nAdding "flower" three ways: by fine-tuning, by distillation, and by the default method.\n'
step incseg increment --from m0.pt --classes flower --loss none --out fine-tuned.pt --force
step incseg increment --from m0.pt --classes flower --loss out-kd --out distilled.pt --force
step incseg increment --from m0.pt --classes flower --force --no-eval
step incseg evaluate m1.pt
step incseg visualize m0.pt fine-tuned.pt distilled.pt m1.pt --out report

python - <<'END'
import json

print("\nmIoU of the old classes")
for name, title in [("m0", "before"), ("fine-tuned", "fine-tuning"), ("distilled", "distillation"), ("m1", "feature-replay")]:
    with open(f"{name}.json") as file:
        print(f"  {title:15} {json.load(file)['miou_old']:5.1f}")
END
printf '\nThe pictures are in %s/report.\n' "$1"
