from lfrt.cli import main

main()
