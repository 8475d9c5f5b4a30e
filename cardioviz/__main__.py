from cardioviz.cli import main

main()
