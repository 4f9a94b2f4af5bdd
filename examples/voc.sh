# What the four tables of Michieli and Zanuttigh (ICCV workshops 2019) share.
# The paper's encoder was pretrained on COCO, and ours on ImageNet. WEIGHTS=FILE gives another, in timm's layout.
default_out=voc
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

base_flags=(--method ilt --model deeplabv2-resnet101 --config "$settings/voc-base.yaml" ${WEIGHTS:+--weights "$WEIGHTS"})
if [ "$smoke" != 0 ]; then
  mkdir -p "$out"
  grep -v ^output_stride "$settings/voc-base.yaml" > "$out/base.yaml" # only DeepLab has one
  base_flags=(--method ilt --model tiny --config "$out/base.yaml")
  training+=(--crop 32)
fi

# base NAME SCENARIO: the split, and its first model as $base. Scenarios with one first step share its weights.
base() {
  local split=$out/$1/split.json weights=$out/base-${1%-*}.pt
  base=$out/$1/m0.pt
  once "$split" incseg split "$data" --scenario "$2" --protocol sequential
  once "$weights" incseg train-base --split "$split" "${base_flags[@]}" "${training[@]}"
  once "$base" incseg train-base --from "$weights" --split "$split" --method ilt "${device[@]}"
}

# row TITLE FOLDER STEPS "OLD NEW MIOU MPA MCA" FLAG...
row() {
  local old new miou mpa mca
  read -r old new miou mpa mca <<< "$4"
  chain "$base" "$out/$2" "$3" --config "$settings/voc-steps.yaml" "${@:5}"
  compare "$1" "$out/$2/m$3.json" miou_old="$old" miou_new="$new" miou="$miou" mpa="$mpa" mca="$mca"
}

joint_row() {
  once "$out/joint.pt" incseg train-base --data "$data" "${base_flags[@]}" "${training[@]}"
  compare "Joint" "$out/joint.json" miou=73.6 mpa=93.9 mca=84.2
}
