"""The one gradient loop, with its optimisers, checkpoints, devices and processes."""
