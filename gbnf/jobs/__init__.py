"""Resumable batch jobs over files, on one machine or on Ray."""
