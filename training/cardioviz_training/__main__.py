from cardioviz_training.cli import main

main()
