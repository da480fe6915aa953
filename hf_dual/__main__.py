from hf_dual.cli import main

main()
