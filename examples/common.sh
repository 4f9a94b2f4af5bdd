# What the paper-table scripts share. They are called as: SCRIPT DATA [OUT]
# With SMOKE=1 they run the same commands with a tiny model for two iterations on the CPU.
set -euo pipefail

examples=$(dirname "${BASH_SOURCE[0]}")
if [ $# = 0 ] || [ ! -d "$1" ]; then
  echo "Give the data folder: $0 DATA [OUT]" >&2
  exit 2
fi
data=$1
out=${2:-runs/$default_out}
settings=$examples/settings
device=(--device cuda)
training=("${device[@]}")
smoke=${SMOKE:-0}
if [ "$smoke" != 0 ]; then
  out=$out/smoke # where a full run will not take these checkpoints for its own
  device=(--device cpu)
  training=("${device[@]}" --iterations 2 --batch-size 4)
  echo "Smoke run: these figures say nothing about the published ones."
fi

# full_or_smoke FULL SMOKE: the value for this kind of run.
full_or_smoke() {
  if [ "$smoke" = 0 ]; then echo "$1"; else echo "$2"; fi
}

# once FILE COMMAND...: make FILE, unless an earlier call has. Only the comparison goes to stdout.
once() {
  [ -e "$1" ] || "${@:2}" --out "$1" >&2
}

# chain BASE FOLDER STEPS FLAG...: FOLDER/m1.pt, m2.pt and so on.
chain() {
  local previous=$1 step
  for step in $(seq "$3"); do
    once "$2/m$step.pt" incseg increment --from "$previous" "${training[@]}" "${@:4}"
    previous=$2/m$step.pt
  done
}

# compare TITLE METRICS.json KEY=PUBLISHED...
compare() {
  python3 "$examples/compare.py" "$@"
}
