from contractforge.cli.main import main

main()
