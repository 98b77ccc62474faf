"""One package for each family of exporters. docs/exporters.md says how to add one."""
