"""The two theses' own policies and studies."""
