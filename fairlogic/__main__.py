from fairlogic.cli.main import main

main()
