# incseg run benchmarks/cifar100.yaml --data CIFAR_FOLDER
scenarios: 50-10
order_seed: 1993
model: resnet32
methods:
  fine-tuning: {loss: none}
  ilt:
  lwf:
  feature-replay:
  ssre:
  icarl:
  lucir:
  tpcil:
  mnemonics:
  joint: {epochs: 15}
  no-topology: {method: tpcil, topology_weight: 0}
  herded: {method: mnemonics, selection: herding}
  no-side-branches: {method: ssre, side_branches: false}
  no-selection: {method: ssre, prototype_selection: "off"}
figures: [old, new, all, average, forgetting]
