#!/usr/bin/env bash
# Mnemonics (Liu et al., CVPR 2020) on CIFAR-100: 50 classes, then 5, 10 or 25 steps, with 20 exemplars a class.
default_out=cifar100-mnemonics model=resnet32 base_settings=mnemonics step_settings=mnemonics
. "$(dirname "$0")/classification.sh"

echo "Ours (published). iCaRL's are from the authors' README. The rates for learning the exemplars are unverified."
row "iCaRL"             "icarl herded-exemplars"   50-10 58.03
row "iCaRL"             "icarl herded-exemplars"   50-5  53.01
row "iCaRL"             "icarl herded-exemplars"   50-2  48.47
row "iCaRL + Mnemonics" "icarl learned-exemplars"  50-10 60.01
row "iCaRL + Mnemonics" "icarl learned-exemplars"  50-5  57.37
row "iCaRL + Mnemonics" "icarl learned-exemplars"  50-2  54.13
row "LUCIR"             "lucir herded-exemplars"   50-10 "63.42, unverified"
row "LUCIR"             "lucir herded-exemplars"   50-5  "60.18, unverified"
row "LUCIR"             "lucir herded-exemplars"   50-2  ""
row "LUCIR + Mnemonics" "mnemonics learned-scales" 50-10 "63.34, unverified"
row "LUCIR + Mnemonics" "mnemonics learned-scales" 50-5  "62.28, unverified"
row "LUCIR + Mnemonics" "mnemonics learned-scales" 50-2  "60.96, unverified"
