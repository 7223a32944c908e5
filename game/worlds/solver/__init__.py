"""Exact solutions of finite worlds."""
