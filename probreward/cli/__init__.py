"""The `probreward` command."""
