"""Checking another tool's labels against our own result."""
