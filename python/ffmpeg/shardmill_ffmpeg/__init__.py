"""Holds node-av.node, which shardmill loads."""
