"""The edge-tracker command. A subcommand's module is imported only when it is invoked."""
