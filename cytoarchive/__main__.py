from cytoarchive.cli import main

main()
