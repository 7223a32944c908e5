"""The window's session, which connects the services and modes, and file opening. This package imports no pygame."""
