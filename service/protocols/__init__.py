"""The ways to ask for a detection. Each module's `routes(gate)` is one protocol."""
