"""The mixture that weighs `auto`'s experts, and has them refitted."""
