from wheatedge.cli.main import main

main()
