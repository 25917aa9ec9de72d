"""Videos and folders of frames, each with an optional table of actions."""
