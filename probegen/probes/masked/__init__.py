"""Probes that silence their targets."""
