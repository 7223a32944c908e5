"""Running the definitions of a script or a notebook without its training, plots and prompts."""
