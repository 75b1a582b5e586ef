from fcos_cli.main import main

main()
