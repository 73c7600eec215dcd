"""The speed benchmark. docs/performance.md gives its method and its figures."""
