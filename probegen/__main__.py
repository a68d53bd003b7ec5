from probegen.cli.app import main

main()
