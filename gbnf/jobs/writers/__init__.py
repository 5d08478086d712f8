"""Writes the results of a job, and reads them back."""
