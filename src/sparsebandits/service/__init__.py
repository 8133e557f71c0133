"""A durable agent over HTTP, and the client for it."""
