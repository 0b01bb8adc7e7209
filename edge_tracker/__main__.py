from edge_tracker.cli.main import main

main()
