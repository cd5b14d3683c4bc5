from kancha.cli.main import main

main()
