"""The `fcos` command: it parses, calls and prints."""
