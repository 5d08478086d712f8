"""Model files: finding, downloading, checking and converting them. Nothing here runs llama.cpp."""
