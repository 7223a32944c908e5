"""Support for user-defined learner classes, which train like the built-in ones."""
