"""The `leafwise` command. Each subcommand imports what it needs when it runs, since the imports take seconds."""
