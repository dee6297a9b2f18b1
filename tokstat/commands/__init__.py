"""One file for each command. Each returns a `Result`."""
