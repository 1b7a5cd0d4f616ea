"""Gates as data, and the engine that applies them.

`model` has the gates and their shapes, `dimensions` their axes, and `scales` the axes' scales.
`serialization` turns any of them into JSON and back. `engine` finds the events in a gate.
"""
