"""Policy trees: rules that a person can follow. `question`, `tree` and `flowchart` need only the standard library."""
