"""Serving environments and conversations over OpenEnv's protocol. Only this package imports `openenv`."""
