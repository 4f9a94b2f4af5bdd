# What the classification tables share. A script first sets $default_out, $model, $base_settings and $step_settings.
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# row TITLE "METHOD [OPTIONS]" SCENARIO AVERAGE [FORGETTING]: for 100 classes, or six in a smoke run.
# OPTIONS names a file of the method's options. They are given to step 0, and later steps inherit them.
row() {
  local method options scenario=$3 steps=$(((100 - ${3%-*}) / ${3#*-}))
  read -r method options <<< "$2"
  if [ "$smoke" != 0 ]; then scenario=4-1 steps=2; fi
  local split=$out/$scenario/split.json folder=$out/$scenario/${2// /-}

  # Rows with the same first step and the same kind of head share their base's weights.
  local trained_for=ilt
  case $method in lucir | tpcil | mnemonics) trained_for=lucir ;; esac
  local weights=$out/base-${scenario%-*}/$trained_for.pt

  once "$split" incseg split "$data" --scenario "$scenario" --order-seed 1993
  once "$weights" incseg train-base --split "$split" --model "$(full_or_smoke "$model" tiny)" --method "$trained_for" \
    --config "$settings/$base_settings.yaml" "${training[@]}"
  once "$folder/m0.pt" incseg train-base --from "$weights" --split "$split" --method "$method" "${device[@]}" \
    ${options:+--config "$settings/$options.yaml"}
  chain "$folder/m0.pt" "$folder" "$steps" --config "$settings/$step_settings.yaml"
  compare "$1, $3" "$folder/m$steps.json" average_incremental_accuracy="$4" ${5:+forgetting="$5"}
}
