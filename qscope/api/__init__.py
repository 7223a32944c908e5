"""The public Python API, which the commands also call. It prints nothing and leaves process-wide state unchanged."""
