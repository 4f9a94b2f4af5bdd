# learned-exemplars.yaml, with Mnemonics' weight transfer. The balancing has the length of its authors' later paper.
pixel_epochs: 50
inner_lr: 0.01
exemplar_share: natural
scale_lr_factor: 1
balancing_epochs: 20
