from incseg.cli import main

main()
