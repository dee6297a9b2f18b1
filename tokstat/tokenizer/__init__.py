"""Tokenizers: a module for each format, and the ways to find and load one."""
