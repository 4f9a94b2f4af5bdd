# Mnemonics' exemplars. The length and the inner rate are unverified. The pixels keep incseg's optimiser and rate.
selection: learned
pixel_epochs: 50
inner_lr: 0.01
exemplar_share: natural
