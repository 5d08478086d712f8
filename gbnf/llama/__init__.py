"""The only code that imports llama_cpp."""
