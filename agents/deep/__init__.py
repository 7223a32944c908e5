"""Deep Q-learning. Start at `dqn.py`.

Importing torch takes a second, so the modules that import it (`networks`, `layers`, `torsos`, `heads`, `optimizer` and
`torch_utils`) are loaded only when a learner is created.
"""
