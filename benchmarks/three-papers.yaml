# incseg run benchmarks/three-papers.yaml --data VOC_FOLDER
scenarios: 15-1
protocol: sequential
model: deeplabv2-resnet50
steps: {exemplars: 2}
methods: [tpcil, ssre, mnemonics]
