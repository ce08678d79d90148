"""Cleave's jobs on DGL, GraphBolt and PyG. Each module imports only its own library."""
