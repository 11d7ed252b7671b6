"""Clients of a cluster."""
