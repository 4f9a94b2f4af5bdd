# incseg run benchmarks/default-method.yaml --data VOC_FOLDER
scenarios: [15-5, 15-1, 10-1, 2-2]
protocol: overlapped
seeds: [0, 1, 2]
methods: [feature-replay, joint]
