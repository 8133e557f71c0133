"""Latent classes, which say what the features that were read suggest of the others."""
